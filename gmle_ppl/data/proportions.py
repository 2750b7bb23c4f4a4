"""What the models of a proportion with uneven response share."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy.special import logit

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.axes import proportion_axis
from gmle_ppl.data.cells import Cells
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.recipe import unit_axis
from gmle_ppl.data.sample import Parameter, Sample

RESPONSE_COVER = 0.4
"""A stratum with many observations shows its p, so its response rate needs only a rough grid."""


def responses(cells: Cells) -> FloatArray:
    """K as evidence on the rate. It differs from "trials" only under a survey design."""
    return cells.columns.get("responses", cells["trials"])


def exposure(cells: Cells) -> FloatArray:
    """What K is out of: kappa, the size that multiplies a Poisson rate, or else 1."""
    name = "invited" if "invited" in cells else "exposure"
    return cells[name] if name in cells else np.ones(len(cells))


def shifted_chance(chance: FloatArray, shift: FloatArray) -> FloatArray:
    """Add `shift` to the logit. A chance of 0 or 1 stays as it is."""
    scaled = chance * np.exp(shift)
    return scaled / (1 - chance + scaled)


def _unshifted(cells: Cells, name: str) -> tuple[FloatArray, FloatArray]:
    """The counts behind "rate" or "p", as they would be without the cells' shifts."""
    part, whole = (
        (cells["successes"], cells["trials"])
        if name == "p"
        else (responses(cells), cells["invited"])
    )
    if f"{name}_shift" in cells:
        part = whole * shifted_chance(part / np.maximum(whole, 1e-300), -cells[f"{name}_shift"])
    return part, whole


def proportion_parameter(
    successes: FloatArray, trials: FloatArray, counts: FloatArray, spread: float
) -> Parameter:
    """Describe a proportion, centred on the mean ratio so that no one unit can dominate."""
    seen = trials > 0
    # Kish's count of the observations behind that mean sets how far it stays from 0 and 1.
    observations = counts[seen].sum() ** 2 / (counts[seen] / trials[seen]).sum()
    ratio = np.average(successes[seen] / trials[seen], weights=counts[seen])
    centre = logit((ratio * observations + 0.5) / (observations + 1))
    return Parameter((0, 1), logit, float(centre), spread)


def rate_parameter(
    events: FloatArray, exposure: FloatArray, counts: FloatArray, spread: float
) -> Parameter:
    """Describe a Poisson rate, centred through logarithms so that no one unit can dominate."""
    typical = np.expm1(np.average(np.log1p(events), weights=counts)) + 0.5 / counts.sum()
    centre = np.log(typical / np.average(exposure, weights=counts))
    return Parameter((0, np.inf), np.log, float(centre), spread)


class ProportionSample(Sample):
    """`successes` among `trials`, which are the responses to `invited` requests.

    The parameters are "rate", the chance of a response, and "p".
    """

    parameter = "p"
    default_points = 40

    successes: IntArray
    trials: IntArray
    outcome = ""
    truncated = False

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return self.parameters_for(self.cells)

    def parameters_for(self, cells: Cells) -> Mapping[str, Parameter]:
        return {
            "rate": self._response_parameter(cells),
            "p": proportion_parameter(*_unshifted(cells, "p"), cells.counts, 0.7),
        }

    def _response_parameter(self, cells: Cells) -> Parameter:
        return proportion_parameter(*_unshifted(cells, "rate"), cells.counts, 0.9)

    def _response_axis(self, cells: Cells, centre: float, points: int) -> FloatArray:
        return proportion_axis(*_unshifted(cells, "rate"), centre, points, RESPONSE_COVER)

    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        rate, p = self.parameters_for(cells).values()
        return {
            "rate": self._response_axis(cells, rate.centre, points),
            "p": proportion_axis(*_unshifted(cells, "p"), p.centre, points, units=len(self)),
        }

    def recipe_grid(self, cells: Cells, points: int) -> Grid:
        return Grid.product(
            {
                "rate": unit_axis(responses(cells), cells["invited"], points),
                "p": unit_axis(cells["successes"], cells["trials"], points),
            }
        )

    @property
    def empty_share(self) -> float:
        """The share of units with no observation."""
        return float(np.mean(self.trials == 0))

    @property
    def empty_population_share(self) -> float:
        """The share of the target population in units with no observation."""
        return float(self.target.shares @ (self.trials == 0))
