"""The estimators that the GMLE is set beside, one file each."""
