"""Checked, frozen columns of data, and the analyst's choices. None holds a model or a fit."""
