"""What a run is asked for, and whether it has converged.

The diagnostics are the rank-normalised split ones that ArviZ computes, and the tests hold them to
ArviZ's values. They are repeated here because importing ArviZ takes longer than a typical fit.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from numbers import Integral

import numpy as np
from scipy.special import ndtri

from gmle_ppl._types import FloatArray
from gmle_ppl.families import Family

MAX_R_HAT = 1.01
MIN_BULK_ESS = 1000
MIN_TAIL_ESS = 400
MIN_DOMAIN_ESS = 400
MAX_LAST_STICK_WEIGHT = 0.01
_RESOLUTION = 2e-4  # of the standard deviation of one person's outcome

FIRST_COMPONENTS = 20
MODEL_COMPONENTS = 32
MAX_COMPONENTS = 256

_MAX_STORED_ATOMS = 20_000_000
_RANGES = {
    "chains": (1, 64),
    "draws": (4, 1_000_000),
    "tune": (0, 1_000_000),
    "components": (2, 2048),
    "target_ess": (1, 1_000_000),
    "cores": (1, 4096),
}


def wider_truncation(components: int, last_stick_weight: float) -> int:
    """Return the components to use next: no more than now, if they suffice or are at the limit."""
    if last_stick_weight < MAX_LAST_STICK_WEIGHT:
        return components
    return min(ceil(1.75 * components), MAX_COMPONENTS)


@dataclass(frozen=True)
class Settings:
    """The options of `fit_dp`. None leaves the choice to the sampler."""

    chains: int
    draws: int | None
    tune: int | None
    components: int | None
    target_ess: int
    cores: int | None
    progress: bool

    def __post_init__(self) -> None:
        for name in _RANGES:
            if getattr(self, name) is not None or name in ("chains", "target_ess"):
                check_count(name, getattr(self, name))
        components = self.components or FIRST_COMPONENTS
        if self.chains * max(self.draws or 0, self.tune or 0) * components > _MAX_STORED_ATOMS:
            raise ValueError(
                f"too many draws to store: chains times draws (or tune) times components "
                f"({components}) must be at most {_MAX_STORED_ATOMS:,}"
            )


def check_count(name: str, value: object) -> None:
    """Raise ``ValueError`` unless the value is in the range for this option."""
    low, high = _RANGES[name]
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}; got {value!r}")


def diagnose(draws: FloatArray) -> dict[str, float]:
    """Return r_hat, ess_bulk, ess_tail (of the ends of a 95% interval) and mcse (of the mean)."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    scores = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - np.median(halves)))
    return {
        "r_hat": max(_r_hat(scores), _r_hat(folded)),
        "ess_bulk": _ess(scores),
        "ess_tail": min(_ess(1.0 * (halves <= end)) for end in np.quantile(draws, [0.025, 0.975])),
        "mcse": float(draws.std(ddof=1) / np.sqrt(_ess(halves))),
    }


def agree(draws: FloatArray, family: Family) -> bool:
    """Whether all draws lie so close together that more of them could not change a table.

    Tens of millions of observations pin G's atoms, so that each chain keeps an arrangement of its
    own, and R-hat stays high. The target then differs between chains only in the fifth decimal.
    """
    return bool(draws.var() < _RESOLUTION**2 * family.variance(np.asarray(draws.mean())))


def diagnose_domains(draws: FloatArray, family: Family) -> dict[str, float]:
    """Return the worst of each diagnostic over the domains, if there are several to judge."""
    domains = list(np.moveaxis(draws, -1, 0)) if draws.shape[-1] > 1 else []
    if not (found := [diagnose(domain) for domain in domains if not agree(domain, family)]):
        return {}
    return {
        f"domain_{name}": worst(each[name] for each in found)
        for name, worst in (("r_hat", max), ("ess_bulk", min), ("ess_tail", min))
    }


def shortfalls(found: Mapping[str, float], target_ess: float) -> dict[str, float]:
    """Return, by a phrase for it, how many times as many draws each diagnostic needs to pass."""
    needs = {}
    for prefix, where, bulk in (
        ("", "", target_ess),
        ("domain_", " in the worst domain", min(target_ess, MIN_DOMAIN_ESS)),
    ):
        if f"{prefix}r_hat" in found:
            r_hat, ess, tail = (found[prefix + name] for name in ("r_hat", "ess_bulk", "ess_tail"))
            needs[f"R-hat is {r_hat:.3f}{where}"] = (r_hat - 1) / (MAX_R_HAT - 1)
            needs[f"only {ess:.0f} effective draws{where}"] = bulk / ess
            needs[f"only {tail:.0f} effective tail draws{where}"] = (
                min(bulk / 2, MIN_TAIL_ESS) / tail
            )
    return needs


def _normal_scores(draws: FloatArray) -> FloatArray:
    _, index, ties = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    return ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[index].reshape(draws.shape)


def _variances(draws: FloatArray) -> tuple[float, float]:
    """The variance within chains, and the estimate of the whole variance."""
    within = max(draws.var(axis=1, ddof=1).mean(), 1e-300)
    return within, within * (1 - 1 / draws.shape[1]) + draws.mean(axis=1).var(ddof=1)


def _r_hat(draws: FloatArray) -> float:
    within, whole = _variances(draws)
    return float(np.sqrt(whole / within))


def _ess(draws: FloatArray) -> float:
    """Sum the autocorrelations by Geyer's initial monotone sequence."""
    if np.ptp(draws) == 0:
        return float(draws.size)
    length = draws.shape[1]
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), padded)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0))[:length] / length
    within, whole = _variances(draws)
    correlation = 1 - (within - covariance) / whole
    correlation[0] = 1
    pairs = correlation[: max((length - 1) // 2, 1) * 2].reshape(-1, 2).sum(axis=1)
    stop = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else pairs.size - 1
    time = 2 * np.minimum.accumulate(pairs[:stop]).sum() - 1 + max(correlation[2 * stop], 0)
    return float(draws.size / max(time, 1 / np.log10(draws.size)))
