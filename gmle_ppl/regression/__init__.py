"""Multilevel regression on a design's terms, by Laplace's method."""
