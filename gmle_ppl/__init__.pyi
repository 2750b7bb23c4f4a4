from . import datasets as datasets
from . import plots as plots
from . import simulation as simulation
from .api import compare as compare
from .api import contrast as contrast
from .api import load as load
from .bayes import DPPrior as DPPrior
from .bayes import fit_dp as fit_dp
from .comparison.baselines import collapse as collapse
from .comparison.baselines import naive as naive
from .comparison.registry import Estimator as Estimator
from .comparison.registry import register as register
from .fit import Fit as Fit
from .gmle.exact import solve_weights as solve_weights
from .gmle.fitting import fit_gmle as fit_gmle
from .interval import Estimate as Estimate
from .readers import read_arms as read_arms
from .readers import read_attempts as read_attempts
from .readers import read_strata as read_strata
from .samples.attempts import Attempts as Attempts
from .samples.binomial import BinomialCounts as BinomialCounts
from .samples.custom import CustomSample as CustomSample
from .samples.normal import NormalMeans as NormalMeans
from .samples.poisson import PoissonCounts as PoissonCounts
from .samples.strata import Strata as Strata
from .simulation.thinning import thinning_check as thinning_check

__version__: str
