"""The compiled sampler: plain array functions that know nothing of PyMC."""
