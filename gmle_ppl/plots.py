"""The plots, under their public name."""

from gmle_ppl.report.plots import *  # noqa: F403
from gmle_ppl.report.plots import __all__ as __all__
