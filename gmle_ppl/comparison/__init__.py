"""The registry of estimators, and their results: domains, contrasts, assumptions and checks."""
