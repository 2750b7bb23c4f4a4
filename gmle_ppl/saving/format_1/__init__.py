"""Open files of the first format, whose models this version no longer fits."""
