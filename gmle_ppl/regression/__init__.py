"""Multilevel regression on a design's terms, by Laplace's method."""

from gmle_ppl.regression.shifts import rate_floors

__all__ = ["rate_floors"]
