"""The one list of estimators, for `compare`, `contrast` and `run_study`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from gmle_ppl.baselines.mrp import fit_mrp
from gmle_ppl.baselines.naive import CollapseFit, NaiveFit
from gmle_ppl.baselines.raking import RakingFit
from gmle_ppl.baselines.weighted import WeightedFit, has_survey
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Fit
from gmle_ppl.gmle.fitting import fit_gmle
from gmle_ppl.model import model_of
from gmle_ppl.validation import suggestion

type Function = Callable[[Any, Generator], Any]
type Choice = str | Sequence[str] | Mapping[str, str | Function]

OWN_DESCRIPTION = "The analyst's own estimator."


def always(sample: Sample) -> bool:
    """Make an estimator a default row."""
    return True


def never(sample: Sample) -> bool:
    """Make an estimator a row only when it is named."""
    return False


def with_binary_outcome(sample: Sample) -> bool:
    """Make an estimator a default row unless the outcome is a number or has categories."""
    return sample.binary


def with_covariates(sample: Sample) -> bool:
    """Make an estimator a default row when keys are among the terms."""
    return bool(model_of(sample).terms.covariates)


@dataclass(frozen=True)
class Estimator:
    """A method that can be a row of a table. Calling it calls `fit`.

    Attributes
    ----------
    name
        What ``estimators=`` calls it. A user's function has none.
    fit
        ``fit(sample, rng)`` returns a `Fit`. It imports anything heavy when it is called.
    description, colour
        A sentence for the report, and a colour for the plots.
    is_default
        Whether it is a row, unasked, for a sample.
    precedence
        A report quotes the row for which this is highest.
    options
        The keywords of `compare` that `fit` takes too.
    chained
        Whether, for categories, it is fitted to a chain of binary splits and not to each category.
    studied_with_interval
        False if `run_study` takes only its estimate.
    """

    name: str
    fit: Callable[..., Any]
    description: str = OWN_DESCRIPTION
    colour: str | None = None
    is_default: Callable[[Sample], bool] = never
    precedence: int = 0
    options: tuple[str, ...] = ()
    studied_with_interval: bool = True
    chained: bool = False

    def __call__(self, sample: Any, rng: Generator, **options: Any) -> Any:
        return self.fit(sample, rng, **options)


def _posterior(sample: Any, rng: Generator, **options: Any) -> Fit:
    from gmle_ppl.bayes import fit_dp

    return fit_dp(sample, rng=rng, **options)


ESTIMATORS: dict[str, Estimator] = {}
"""Estimators by name, in the order of a table's rows."""


def register(estimator: Estimator) -> None:
    """Make an estimator known by its name."""
    if not estimator.name or estimator.name in ESTIMATORS:
        raise ValueError(f"an estimator needs a new name; got {estimator.name!r}")
    ESTIMATORS[estimator.name] = estimator


# The colours are from Okabe and Ito's and Paul Tol's colour-blind-safe palettes.
for _estimator in (
    Estimator(
        "naive",
        lambda sample, rng: NaiveFit(sample),
        "The mean of the raw means of the strata that are not empty.",
        "#E69F00",
        always,
    ),
    Estimator(
        "collapse",
        lambda sample, rng: CollapseFit(sample),
        "The mean of all observations, as if there were one stratum.",
        "#666666",
        always,
    ),
    Estimator(
        "weighted",
        lambda sample, rng: WeightedFit(sample),
        "The survey-weighted mean, with an interval from the design alone.",
        "#882255",
        has_survey,
    ),
    Estimator(
        "raking",
        lambda sample, rng: RakingFit(sample),
        "Respondents weighted to match the population on each covariate in turn.",
        "#999933",
        with_covariates,
    ),
    Estimator(
        "mrp",
        lambda sample, rng: fit_mrp(sample),
        "Multilevel regression of the outcome on the covariates, then post-stratification.",
        "#117733",
        with_covariates,
        precedence=1,
        chained=True,
    ),
    Estimator(
        "gmle",
        lambda sample, rng: fit_gmle(sample),
        "Maximum likelihood for how response and outcome vary together over the strata, "
        "penalised toward a smooth reference fitted to the same data.",
        "#0072B2",
        always,
        precedence=3,
        chained=True,
    ),
    Estimator(
        "gmle_point",
        lambda sample, rng: fit_gmle(sample),
        "The default GMLE. A study skips its interval, which takes most of the time.",
        "#0072B2",
        studied_with_interval=False,
        chained=True,
    ),
    Estimator(
        "gmle_em",
        lambda sample, rng: fit_gmle(sample, method="em"),
        "Greenshtein and Ritov's recipe: EM from a uniform start, stopped early.",
        "#56B4E9",
        with_binary_outcome,
        studied_with_interval=False,
        chained=True,
    ),
    Estimator(
        "gmle_exact",
        lambda sample, rng: fit_gmle(sample, method="exact"),
        "The unpenalised maximum of the likelihood.",
        "#009E73",
        studied_with_interval=False,
        chained=True,
    ),
    Estimator(
        "posterior",
        _posterior,
        "The posterior mean under a Dirichlet-process prior on how the strata vary.",
        "#AA3377",
        always,
        precedence=2,
        chained=True,
        options=("prior", "progress"),
    ),
):
    register(_estimator)


def default_names(sample: Sample, *, posterior: bool) -> list[str]:
    """Return the rows of a comparison that names none."""
    names = [name for name, estimator in ESTIMATORS.items() if estimator.is_default(sample)]
    return [name for name in names if posterior or name != "posterior"]


def chosen_estimators(choice: Choice) -> dict[str, Estimator]:
    """Return each row's estimator, from names or from a mapping to names and functions."""
    if not isinstance(choice, Mapping):
        names: list[Any] = [choice] if isinstance(choice, str) or callable(choice) else list(choice)
        if not all(isinstance(name, str) for name in names):
            raise ValueError('give each function a name, as in estimators={"mine": function}')
        choice = {name: name for name in names}
    if not choice or not all(isinstance(row, str) and row for row in choice):
        raise ValueError(f"estimators needs at least one row, named by text; got {list(choice)}")
    return {row: _estimator_for(value) for row, value in choice.items()}


def _estimator_for(value: Any) -> Estimator:
    if isinstance(value, Estimator):
        return value
    if callable(value):
        return Estimator("", value)
    if isinstance(value, str) and value in ESTIMATORS:
        return ESTIMATORS[value]
    raise ValueError(
        f"unknown estimator {value!r}{suggestion(value, ESTIMATORS)}; "
        f"choose from {list(ESTIMATORS)}"
    )
