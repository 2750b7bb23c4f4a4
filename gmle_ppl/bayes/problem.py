"""A sample and a prior as plain arrays, which both the PyMC model and the kernel read."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy.special import gammaln, logit

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Priors, Terms
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.terms import TermLayout
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.proportions import exposure, responses
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.regression.shifts import Regression, fit_regression, rate_floors

type BayesSample = Strata | Attempts

_HIGHEST_CHANCE = 1 - 1e-15


def check_sample(sample: Sample) -> BayesSample:
    """Return the sample, if the posterior has a model for it."""
    if not isinstance(sample, Strata | Attempts):
        raise ValueError(f"the posterior needs Strata or Attempts; got {type(sample).__name__}")
    return sample


def data_totals(sample: Sample) -> FloatArray:
    """Return a few sums by which a trace or a model knows its data."""
    data = check_sample(sample)
    place = np.sqrt(np.arange(1, len(data) + 1))
    return np.array([len(data), data.successes @ place, data.trials @ place])


class Problem:
    """Everything that defines the posterior, apart from the number of components.

    Its rows are the sample's cells, those with observations first.

    Parameters
    ----------
    centred
        Whether each link's shifts are made to average 0 over the population.
    """

    def __init__(self, sample: Sample, prior: DPPrior, *, centred: bool = True) -> None:
        if not isinstance(prior, DPPrior):
            raise ValueError(f"prior must be a DPPrior; got {prior!r}")
        self.sample, self.prior = check_sample(sample), prior
        empty = (responses(sample.cells) == 0) & (sample.cells["trials"] == 0)
        order = np.argsort(empty, kind="stable")
        self.cells = cells = sample.cells.select(order)
        self.row_of_unit = np.argsort(order)[sample.cell_index]
        self.design = prior.rescale(sample.design)
        people = exposure(cells) * cells.counts + 1e-300
        self.layout = TermLayout(self.design, cells.first, centred * people / people.sum())
        floors = rate_floors(sample)
        self.floors = np.zeros(len(cells)) if floors is None else floors[cells.first]
        if "invited" in cells and np.any((self.floors >= 1) & (responses(cells) < exposure(cells))):
            raise ValueError("a floor of 1 on the rate is impossible, since some did not respond")
        self.form = Form(
            poisson="invited" not in cells,
            plain=floors is None and not self.layout.terms,
            seen=len(cells) if self.truncated else int(np.count_nonzero(~empty)),
            truncated=self.truncated,
            negligible=float(np.log(0.03 / len(sample))),
        )

    @cached_property
    def regression(self) -> Regression | None:
        """The modes of the effects, from which every chain starts."""
        return fit_regression(self.sample)

    @property
    def truncated(self) -> bool:
        """Whether people who never respond are missing from the data."""
        return isinstance(self.sample, Attempts) and self.sample.truncated

    @cached_property
    def columns(self) -> FloatArray:
        """The kernel's table without its odds. Truncated data have one more row than cells."""
        cells, floors = self.cells, self.floors
        columns = blank_table(len(cells), 0)
        columns[at.EVENTS + RATE], columns[at.CHANCES + RATE] = responses(cells), exposure(cells)
        columns[at.EVENTS + P], columns[at.CHANCES + P] = cells["successes"], cells["trials"]
        columns[at.COUNT] = cells.counts
        with np.errstate(divide="ignore"):
            link = np.log(floors) if self.form.poisson else logit(floors.clip(0, _HIGHEST_CHANCE))
            columns[at.LOG_CHANCES] = np.log(exposure(cells))
        columns[at.FLOOR], columns[at.FLOOR_ODDS] = link.clip(at.NO_FLOOR), np.exp(link)
        if isinstance(self.sample, Attempts) and self.truncated:
            unseen = columns[:, :1].copy()
            unseen[[at.EVENTS + RATE, at.EVENTS + P, at.CHANCES + P, at.COUNT]] = 0
            unseen[at.CHANCES + RATE] = self.sample.max_attempts
            columns = np.hstack([columns, unseen])
        return columns

    def for_kernel(
        self, components: int, rows: IntArray, counts: FloatArray
    ) -> tuple[Terms, Form, FloatArray]:
        """Return the terms, the form and a new table of some rows, which must be in order."""
        padding = 0 if self.truncated else -rows.size % at.LANES
        rows, counts = np.pad(rows, (0, padding), "edge"), np.pad(counts, (0, padding))
        table = blank_table(rows.size, components)
        table[: at.ODDS], table[at.COUNT] = self.columns[:, rows], counts
        seen = int(np.sum(rows < self.form.seen))
        form = self.form._replace(seen=seen if self.truncated else seen + -seen % at.LANES)
        return self.layout.for_kernel(rows if self.layout.terms else rows[:0]), form, table

    @cached_property
    def priors(self) -> Priors:
        """The prior, for the kernel."""
        cells, layout = self.cells, self.layout
        typical = self.sample.parameters["rate"].centre if self.form.poisson else 0.0
        normal = [*zip(*self.prior.normal_form(typical), strict=True)]
        if layout.terms:
            normal += [
                (0, self.design.coupling),
                *((np.log(t.scale), t.doubt) for _, t in layout.terms),
            ]
        return Priors(
            np.array(normal, dtype=float).T.copy(),
            at.SPREADS + layout.term_of,
            layout.information(cells.first, self.information),
            float(np.log(max(self.prior.max_concentration, np.exp(normal[0][0])))),
        )

    @cached_property
    def information(self) -> FloatArray:
        """Roughly, what each row says of its shift in each link."""
        cells = self.cells
        information = [
            _information(responses(cells), exposure(cells), cells.counts, self.form.poisson),
            _information(cells["successes"], cells["trials"], cells.counts, False),
        ]
        return np.array(information)

    def without_data(self) -> "Problem":
        """Return the problem with the observations hidden, under which a unit is drawn from G."""
        blind = copy(self)
        blind.columns = self.columns.copy()
        blind.columns[at.EVENTS : at.CHANCES + 2] = 0
        return blind

    def log_constants(self) -> FloatArray:
        """Return the part of each row's log-likelihood that no parameter touches."""
        cells = self.cells
        if isinstance(self.sample, Attempts):
            return np.zeros(len(cells))
        observed, chances = responses(cells), exposure(cells)
        orders = _log_choose(cells["trials"], cells["successes"])
        if self.form.poisson:
            return orders + observed * np.log(chances) - gammaln(observed + 1)
        return orders + _log_choose(chances, observed)


def blank_table(rows: int, components: int) -> FloatArray:
    """Return a table of empty cells with an exposure of 1, and no shifts or floors."""
    room = np.zeros((at.ODDS + components) * rows + at.LANES)
    start = -room.ctypes.data // room.itemsize % at.LANES
    table = room[start : start - at.LANES].reshape(-1, rows)
    table[[at.FACTOR + RATE, at.FACTOR + P, at.CHANCES + RATE]] = 1
    table[at.FLOOR] = at.NO_FLOOR
    return table


def blank_members(counts: FloatArray, components: int) -> IntArray:
    """Return room for any allocation of cells with these counts."""
    # A cell's last few units are drawn singly, and so may repeat a component.
    most = int(np.minimum(counts, components + 8).sum()) + components + 8
    return np.zeros((most, at.MEMBER_FIELDS), np.int64)


def _information(
    events: FloatArray, chances: FloatArray, counts: FloatArray, poisson: bool
) -> FloatArray:
    if poisson:
        return counts * events
    mean = (counts @ events + 0.5) / (counts @ chances + 1)
    return counts * chances * mean * (1 - mean)


def _log_choose(whole: FloatArray, part: FloatArray) -> FloatArray:
    return gammaln(whole + 1) - gammaln(part + 1) - gammaln(whole - part + 1)
