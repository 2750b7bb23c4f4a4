"""What a run is asked for, and the bar it must clear to count as converged."""

from dataclasses import dataclass
from math import ceil
from numbers import Integral

MAX_R_HAT = 1.01
MIN_BULK_ESS = 1000
MIN_TAIL_ESS = 400
MIN_DOMAIN_ESS = 400
MAX_LAST_STICK_WEIGHT = 0.01

FIRST_COMPONENTS = 24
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
