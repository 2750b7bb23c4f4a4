"""The Dirichlet-process posterior: its PyMC model, its samplers and its checks."""

from gmle_ppl.bayes.fitting import fit_dp
from gmle_ppl.bayes.posterior import Posterior
from gmle_ppl.bayes.prior import DPPrior

__all__ = ["DPPrior", "Posterior", "fit_dp"]
