"""Solvers for the weights of a mixture on a grid. They know cells and atoms, and no model."""
