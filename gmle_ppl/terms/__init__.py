"""The terms of the regression: what they are, how they are chosen, and their model matrix."""
