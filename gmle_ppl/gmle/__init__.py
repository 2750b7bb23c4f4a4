"""Solvers and intervals on a likelihood matrix and counts. Nothing here knows a model."""
