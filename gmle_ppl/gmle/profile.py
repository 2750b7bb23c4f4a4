"""The ends of a target's profile likelihood over all G, with the cells' shifts held fixed."""

from dataclasses import dataclass

import numpy as np

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.gmle.estimand import Estimand
from gmle_ppl.gmle.exact import maximise
from gmle_ppl.gmle.layout import Layout
from gmle_ppl.gmle.likelihood import Likelihood
from gmle_ppl.gmle.mixing import Mixing
from gmle_ppl.gmle.ranges import Point, largest_value, linear_tilting

_RELATIVE_ERROR = 1e-4
_MAX_RATIO_STEPS = 30


@dataclass(frozen=True, eq=False)
class End:
    """One end: its `value`, G's `weights` there, and each cell's mean of eta there.

    `error` bounds how far beyond it the exact end, on the grid, can lie.
    """

    value: float
    weights: FloatArray
    means: FloatArray
    error: float


@dataclass(frozen=True, eq=False)
class Profile:
    """The mean of `eta` over cells with these `shares`, which sum to 1.

    `index` is each unit's cell in the layout.
    """

    layout: Layout
    index: IntArray
    shares: FloatArray
    eta: Eta | None
    at_hand: bool

    def ends(self, drop: float) -> tuple[End, End]:
        """The least and the greatest value within `drop` of the largest log-likelihood."""
        layout = self.layout
        if self.at_hand:
            estimand = Estimand.of(layout, self.eta)
            return self._end_at_hand(estimand, drop, -1), self._end_at_hand(estimand, drop, 1)
        return self.ends_under(layout.likelihood, layout.cells.counts, layout.best.weights, drop)

    def ends_under(
        self, likelihood: Likelihood, counts: FloatArray, best: FloatArray, drop: float
    ) -> tuple[End, End]:
        """The ends of the mean under G, for any data on the grid and the weights that fit them."""
        estimand, grid = Estimand.of(self.layout, self.eta), self.layout.grid
        values = estimand.average(self.shares, len(grid))
        inclusion = self.layout.sample.inclusion(grid.atoms)
        ends = []
        for sign in (-1, 1):
            weights, error = _furthest(likelihood, counts, best, drop, sign * values, inclusion)
            everybody = weights if inclusion is None else weights / inclusion
            means = estimand.prior_moments(everybody / everybody.sum(), self.shares.size).mean
            value = float(np.clip(self.shares @ means, *estimand.bounds))
            ends.append(End(value, weights, means, error))
        return ends[0], ends[1]

    def mixing(self, end: End) -> Mixing:
        """The population at an end."""
        return Mixing.of_population(self.layout, end.weights, self.shares, self.at_hand)

    def _end_at_hand(self, estimand: Estimand, drop: float, sign: int) -> End:
        """Tilt each unit's likelihood by exp(s w eta), and maximise over G as usual.

        The maximum, A(s), is convex, and A'(s) is the target's mean under the tilted posteriors.
        That value costs s A'(s) - A(s), which is a saddlepoint form of its profile likelihood.
        """
        layout, shares = self.layout, self.shares
        counts, best = layout.cells.counts, layout.best.weights
        centre = estimand.moments(layout.likelihood, best)
        # Centring keeps A(s) small, so that rounding cannot swallow the drop.
        exponents = sign * (shares / counts)[:, None] * (estimand.values - centre.mean[:, None])
        largest = layout.likelihood.mix(best)

        def solve(tilt: float, accuracy: float, start: Point) -> Point:
            likelihood = estimand.tilted(layout, tilt * exponents)
            found = maximise(likelihood, counts, start=start.weights, tolerance=accuracy)
            scales = likelihood.log_scale - layout.likelihood.log_scale
            gain = counts @ (np.log(likelihood.mix(found.weights) / largest) + scales)
            means = estimand.means(likelihood, found.weights)
            value = sign * float(shares @ (means - centre.mean))
            return Point(found.weights, value, tilt * value - float(gain), means, found.gap)

        limits = (sign * estimand.values).max(axis=1)
        extreme = float(np.sum(shares * (limits - sign * centre.mean)))
        span = estimand.bounds[1] - estimand.bounds[0]
        # What a unit's own data leave open, and a share for what they say of G.
        variance = float(
            (shares**2 / counts) @ (4 * centre.variance + span**2 / 4 / _evidence(layout))
        )
        start = Point(best, 0.0, 0.0, centre.mean)
        point, error = largest_value(solve, start, drop, extreme, variance, _RELATIVE_ERROR * span)
        value = float(np.clip(shares @ point.means, *estimand.bounds))
        return End(value, point.weights, point.means, error)


def _evidence(layout: Layout) -> FloatArray | float:
    return np.maximum(layout.cells["trials"], 0.2) if "trials" in layout.cells else 1.0


def _furthest(
    likelihood: Likelihood,
    counts: FloatArray,
    best: FloatArray,
    drop: float,
    values: FloatArray,
    inclusion: FloatArray | None,
) -> tuple[FloatArray, float]:
    """The weights that make the mean of `values` greatest, and a bound on its error."""
    tolerance = _RELATIVE_ERROR * np.ptp(values)

    def search(functional: FloatArray) -> tuple[Point, float]:
        # The first tilt would be right if the functional had the variance of a mean of noisy units.
        variance = np.ptp(functional) ** 2 / counts.sum()
        solve, start = linear_tilting(likelihood, counts, functional, best)
        return largest_value(solve, start, drop, functional.max(), variance, tolerance)

    if inclusion is None:
        point, error = search(values)
        return point.weights, error
    # Under truncation the mean is a ratio of linear functionals. Dinkelbach's iteration
    # maximises numerator - ratio * denominator until nothing is left to gain.
    following = best
    for _ in range(_MAX_RATIO_STEPS):
        weights = following
        ratio = np.average(values, weights=weights / inclusion)
        point, error = search((values - ratio) / inclusion)
        # The denominator is at least 1, so this also bounds the error in the ratio.
        following, error = point.weights, error + max(point.value, 0.0)
        if error <= 2 * tolerance:
            break
    return weights, error
