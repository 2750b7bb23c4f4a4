"""The ends of a target's profile likelihood over all G, with the cells' offsets held fixed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, erf

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.interval import Interval, check_level
from gmle_ppl.intervals.ranges import Point, largest_value, linear_tilting
from gmle_ppl.solvers.exact import maximise
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.solvers.likelihood import Likelihood
from gmle_ppl.solvers.mixing import Mixing
from gmle_ppl.solvers.values import AtomValues

_RELATIVE_ERROR = 1e-4
_MAX_RATIO_STEPS = 30
_KNOTS = np.log([0.25, 1.0, 4.0])
# The root of twice the fall in log-likelihood is nearly linear in the mean, so a few knots do.
_CURVE_KNOTS, _POINTS_A_SIDE = np.array([0.02, 0.45, 1.1, 1.96, 3.3]), 80


def profile_drop(confidence_level: float) -> float:
    """How far below its maximum the log-likelihood may fall inside the profile interval."""
    check_level(confidence_level)
    return float(chdtri(1, 1 - confidence_level)) / 2


@dataclass(frozen=True, eq=False)
class Block:
    """A `part` of each of some `rows` of the cells. The layout's counts are those parts."""

    layout: Layout
    rows: IntArray
    part: FloatArray


def split_by_expected_count(layout: Layout, rates: FloatArray) -> list[Block]:
    """Let G differ between sparse and well-sampled strata, so that neither vouches for the other.

    Each cell's log-likelihood is shared between the two nearest knots in its expected K, and each
    knot has a G of its own. The shares move smoothly, and strata that are all alike gain no
    freedom. `rates` weigh the nodes of G's rate.
    """
    cells = layout.cells
    if not cells.have_offsets:
        return [Block(layout, np.arange(len(cells)), np.ones(len(cells)))]
    expected = cells["rate"].exposure * (cells.values("rate", layout.grid.axes["rate"]) @ rates)
    blocks = []
    for peak in np.eye(_KNOTS.size):
        part = np.interp(np.log(expected.clip(1e-300)), _KNOTS, peak)
        rows = np.flatnonzero(part > 1e-9)
        if rows.size:
            own = replace(cells.select(rows), counts=cells.counts[rows] * part[rows])
            blocks.append(Block(Layout(own, layout.grid), rows, part[rows]))
    return blocks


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

    `index` is each unit's cell in the layout. The mean over the units at hand has `blocks`, each
    with its own G, and the mean under G has none.
    """

    layout: Layout
    index: IntArray
    shares: FloatArray
    eta: Eta | str
    blocks: Sequence[Block] = ()

    def ends(self, drop: float) -> tuple[End, End]:
        """The least and the greatest value within `drop` of the largest log-likelihood."""
        layout = self.layout
        if self.blocks:
            tilted = [_Tilted(block, self.shares, self.eta) for block in self.blocks]
            return self._end_at_hand(tilted, drop, -1), self._end_at_hand(tilted, drop, 1)
        return self.ends_under(layout.likelihood, layout.cells.counts, layout.best.weights, drop)

    def ends_under(
        self, likelihood: Likelihood, counts: FloatArray, best: FloatArray, drop: float
    ) -> tuple[End, End]:
        """The ends of the mean under G, for any data on the grid and the weights that fit them."""
        function, grid = AtomValues.of(self.layout, self.eta), self.layout.grid
        values = function.average(self.shares, len(grid))
        inclusion = self.layout.cells.inclusion(grid.atoms)
        ends = []
        for sign in (-1, 1):
            weights, error = _furthest(likelihood, counts, best, drop, sign * values, inclusion)
            everybody = weights if inclusion is None else weights / inclusion
            means = function.prior_moments(everybody / everybody.sum(), self.shares.size).mean
            value = float(np.clip(self.shares @ means, *function.bounds))
            ends.append(End(value, weights, means, error))
        return ends[0], ends[1]

    def mixing(self, end: End) -> Mixing:
        """The population at an end."""
        if not self.blocks:
            return Mixing.of_population(self.layout, end.weights, self.shares, at_hand=False)
        shares = [self.shares[block.rows] * block.part for block in self.blocks]
        parts = [
            (Mixing.of_population(block.layout, weights, own, at_hand=True), own.sum())
            for block, weights, own in zip(self.blocks, end.weights, shares, strict=True)
            if own.any()
        ]
        atoms = {
            name: np.concatenate([part.atoms[name] for part, _ in parts])
            for name in self.layout.grid.atoms
        }
        return Mixing(atoms, np.concatenate([part.weights * share for part, share in parts]))

    def _end_at_hand(self, tilted: Sequence["_Tilted"], drop: float, sign: int) -> End:
        def joined(points: Sequence[Point]) -> Point:
            means = np.zeros(self.shares.size)
            for block, point in zip(self.blocks, points, strict=True):
                means[block.rows] += block.part * point.means
            value, loss, gap = np.sum([(p.value, p.loss, p.gap) for p in points], axis=0)
            return Point(np.array([point.weights for point in points]), value, loss, means, gap)

        def solve(tilt: float, accuracy: float, start: Point) -> Point:
            pairs = zip(tilted, start.weights, strict=True)
            return joined([each.solve(sign, tilt, accuracy / len(tilted), w) for each, w in pairs])

        low = min(each.values.bounds[0] for each in tilted)
        high = max(each.values.bounds[1] for each in tilted)
        point, error = largest_value(
            solve,
            joined([each.untilted for each in tilted]),
            drop,
            extreme=sum(each.extreme(sign) for each in tilted),
            variance=sum(each.variance for each in tilted),
            tolerance=_RELATIVE_ERROR * (high - low),
        )
        value = float(np.clip(self.shares @ point.means, low, high))
        return End(value, point.weights, point.means, error)


class _Tilted:
    """A block with each unit's likelihood multiplied by exp(s w eta).

    Its maximum over G, A(s), is convex, and A'(s) is the target's mean under the tilted posteriors.
    That value costs s A'(s) - A(s), which is a saddlepoint form of its profile likelihood. Values
    are measured from those at s = 0, which keeps A small, so that rounding cannot swallow a drop.
    """

    def __init__(self, block: Block, shares: FloatArray, eta: Eta | str) -> None:
        self._layout = layout = block.layout
        self._shares = shares[block.rows] * block.part
        self.values = AtomValues.of(layout, eta)
        centre = self.values.moments(layout.likelihood, layout.best.weights)
        self.untilted = Point(layout.best.weights, 0.0, 0.0, centre.mean)
        self._largest = layout.likelihood.mix(layout.best.weights)
        weights = self._shares / layout.cells.counts
        self._exponents = weights[:, None] * (self.values.values - centre.mean[:, None])
        # A guess: what a unit's own data leave open, and a share for what they say of G.
        trials = layout.cells.outcome.exposure if layout.cells.statistics else 1
        noise = np.ptp(self.values.bounds) ** 2 / 4 / np.maximum(trials, 0.2)
        self.variance = float((self._shares * weights) @ (4 * centre.variance + noise))

    def extreme(self, sign: int) -> float:
        """The furthest that the value can go."""
        limits = (sign * self.values.values).max(axis=1)
        return float(self._shares @ (limits - sign * self.untilted.means))

    def solve(self, sign: int, tilt: float, accuracy: float, start: FloatArray) -> Point:
        """Maximise at s = sign * tilt."""
        layout, counts = self._layout, self._layout.cells.counts
        likelihood = self.values.tilted(layout, sign * tilt * self._exponents)
        found = maximise(likelihood, counts, start=start, tolerance=accuracy)
        scales = likelihood.log_scale - layout.likelihood.log_scale
        gain = counts @ (np.log(likelihood.mix(found.weights) / self._largest) + scales)
        means = self.values.means(likelihood, found.weights)
        value = sign * float(self._shares @ (means - self.untilted.means))
        return Point(found.weights, value, tilt * value - float(gain), means, found.gap)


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


def profile_curve(interval_at: Callable[[float], Interval]) -> tuple[FloatArray, FloatArray]:
    """Return ascending values of the mean, and the likelihood of each relative to the largest.

    ``interval_at(confidence_level)`` gives the profile interval. The curve is exact at five pairs
    of ends and interpolated between them. Its top is flat where the mean is not identified.
    """
    from scipy.interpolate import PchipInterpolator

    levels = erf(_CURVE_KNOTS / np.sqrt(2)).tolist()
    intervals = [interval_at(level) for level in levels]
    knots = np.sqrt([2 * profile_drop(level) for level in levels])
    roots = np.linspace(knots[0], knots[-1], _POINTS_A_SIDE)
    low, high = PchipInterpolator(knots, [(each.low, each.high) for each in intervals])(roots).T
    height = np.exp(-(roots**2) / 2)
    # Each end has a small numerical error, which must not fold the curve back on itself.
    return np.maximum.accumulate(np.append(low[::-1], high)), np.append(height[::-1], height)
