"""`compare`, `contrast`, `load` and their results, which can be shown and saved."""

from gmle_ppl.api.estimating import compare, contrast
from gmle_ppl.api.results import Comparison, Contrast, load

__all__ = ["Comparison", "Contrast", "compare", "contrast", "load"]
