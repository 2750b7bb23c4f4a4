"""Sampling models: checked data, distinct cells, likelihoods and default grids."""
