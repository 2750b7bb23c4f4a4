"""The laws of response and of outcomes, one file each. `Family` is their contract."""

from gmle_ppl.families.attempts import Geometric, TruncatedGeometric
from gmle_ppl.families.binomial import Binomial
from gmle_ppl.families.family import Family, Statistic
from gmle_ppl.families.normal import Normal
from gmle_ppl.families.poisson import Poisson

__all__ = [
    "Binomial",
    "Family",
    "Geometric",
    "Normal",
    "Poisson",
    "Statistic",
    "TruncatedGeometric",
]
