"""Baselines, the comparison of all estimators, contrasts and checks."""
