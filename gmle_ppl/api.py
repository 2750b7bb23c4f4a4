"""Every estimator on one sample or on the two arms of a study, and a saved result."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Seed
from gmle_ppl.atomic import FilePath
from gmle_ppl.baselines.direct import checked_proportions
from gmle_ppl.comparison.categories import CategoryComparison
from gmle_ppl.comparison.contrast import ARMS, Contrast
from gmle_ppl.comparison.domains import check_same_domains, with_domains
from gmle_ppl.comparison.measures import find_measure
from gmle_ppl.comparison.registry import Choice, Estimator, chosen_estimators, default_names
from gmle_ppl.comparison.result import Comparison, whole_seed
from gmle_ppl.comparison.running import run_estimators
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.categories import CategoricalStrata
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Covariates
from gmle_ppl.data.strata import Strata
from gmle_ppl.interval import check_level
from gmle_ppl.model import model_of
from gmle_ppl.reading.arms import aligned_arms

if TYPE_CHECKING:
    from gmle_ppl.bayes import DPPrior

type OddsRatio = float | tuple[float, float]


def compare(
    sample: Strata | Attempts,
    *,
    by: str | Sequence[str] | ArrayLike | None = None,
    estimators: Choice | None = None,
    target: str | None = None,
    covariates: Covariates = None,
    odds_ratio: OddsRatio | None = None,
    min_rate: float | None = None,
    min_relative_rate: float | None = None,
    posterior: bool = True,
    prior: "DPPrior | None" = None,
    confidence_level: float = 0.95,
    rng: Seed = None,
    progress: bool = True,
) -> Any:
    """Estimate a proportion, the shares of categories or a mean, by every method.

    Parameters
    ----------
    sample
        `Strata` or `Attempts`.
    by
        Domains: one or more columns in the strata's `keys`, or a value for each stratum. They join
        the covariates, and every domain is estimated from the one joint fit.
    estimators
        The rows: a list of names, or a mapping from labels to names or to functions
        ``f(sample, rng)``. A function returns a number, the tuple ``(estimate, low, high)``, an
        `Estimate`, a fit, or an array with a value for each stratum or with draws by strata. One
        that raises gives a failed row. The default is "naive", "collapse", "gmle",
        "gmle_em" and "posterior", with "raking" and "mrp" if there are covariates, and "weighted"
        under a survey design.
    target
        "population" is sum(N p) / sum(N), the default when sizes are known. "strata" is the plain
        mean of p, the default otherwise. "finite" is the actual share among the N people, and
        "mixture" is the mean under G, for strata yet to be drawn.
    covariates
        Names of keys, or a formula such as ``"income + (1|state)"``. The default is the keys that
        identify the strata; ``[]`` leaves only the terms in size and kappa.
    odds_ratio
        The odds of success among a stratum's unobserved people over the odds among its observed
        ones. A number shifts the estimates, a pair (low, high) widens the intervals, and
        ``(0, inf)`` gives Manski's bounds. The default is 1.
    min_rate, min_relative_rate
        Assume that no stratum responds at less than this rate, or at less than this share of the
        rate that its size and covariates predict.
    posterior
        False leaves out the posterior row, and with it the import of PyMC.
    prior
        For the posterior.
    confidence_level
        Of every interval.
    rng
        A seed for the posterior, and for your own estimators.
    progress
        Show a bar on a terminal during long work.

    Returns
    -------
    Comparison or CategoryComparison
        The second for an outcome with categories.

    Examples
    --------
    >>> strata = Strata([1, 0, 2, 0], [2, 0, 5, 1])
    >>> list(compare(strata, posterior=False).table.index)
    ['naive', 'collapse', 'gmle', 'gmle_em']
    """
    check_level(confidence_level)
    specified = with_domains(checked_proportions(sample), by).specify(
        target=target,
        covariates=covariates,
        odds_ratio=odds_ratio,
        min_rate=min_rate,
        min_relative_rate=min_relative_rate,
    )
    model = model_of(specified)  # Every row shares it, for as long as it is held.
    rows = _rows([model.sample], estimators, posterior, prior)
    options = {"prior": prior, "progress": progress}
    run: Any = CategoryComparison.of if isinstance(specified, CategoricalStrata) else run_estimators
    return run(specified, rows, float(confidence_level), whole_seed(rng), options)


def contrast(
    treated: Strata,
    control: Strata,
    *,
    measure: str = "difference",
    by: str | Sequence[str] | ArrayLike | None = None,
    estimators: Choice | None = None,
    target: str | None = None,
    covariates: Covariates = None,
    odds_ratio: OddsRatio | Mapping[str, OddsRatio] | None = None,
    min_rate: float | None = None,
    min_relative_rate: float | None = None,
    posterior: bool = True,
    prior: "DPPrior | None" = None,
    confidence_level: float = 0.95,
    rng: Seed = None,
    progress: bool = True,
) -> Contrast:
    """Set mean p under treatment against mean p under control, by every method.

    Both means run over all the strata, with the same weights, so the arms need not be observed in
    any stratum together. Strata are matched by their keys, or else their labels, and one that an
    arm lacks is empty in that arm. Others are matched by position. Arms that were read from
    people's rows are standardised to the people of both. For counts, give both arms each stratum's
    number of people as `size`.

    Parameters
    ----------
    measure
        "difference", "ratio" or "odds_ratio", of treated to control.
    odds_ratio
        As in `compare`, for each arm; the arms need not have the same value within a range. Or one
        for each, as in ``{"treated": 2, "control": (0.5, 1)}``.

    The other options are those of `compare`.

    Examples
    --------
    >>> result = contrast(Strata([2, 1], [2, 2]), Strata([1, 0], [2, 2]), posterior=False)
    >>> float(result.table.loc["naive", "estimate"])
    0.5
    """
    check_level(confidence_level)
    find_measure(measure)
    if any(isinstance(arm, CategoricalStrata) for arm in (treated, control)):
        raise ValueError("contrast takes one category at a time; give it strata.category(name)")
    ratios: Any = odds_ratio if isinstance(odds_ratio, Mapping) else dict.fromkeys(ARMS, odds_ratio)
    if not set(ratios) <= set(ARMS):
        raise ValueError(f"odds_ratio may name the arms {list(ARMS)}; got {list(ratios)}")
    arms = [
        with_domains(arm, by).specify(
            target=target,
            covariates=covariates,
            odds_ratio=ratios.get(name),
            min_rate=min_rate,
            min_relative_rate=min_relative_rate,
        )
        for name, arm in zip(ARMS, aligned_arms(treated, control), strict=True)
    ]
    check_same_domains(*arms)
    if arms[0].family_name != arms[1].family_name:
        raise ValueError("the arms must be read with the same family=")
    if measure == "odds_ratio" and not arms[0].binary:
        raise ValueError("measure='odds_ratio' has no meaning for family='normal'")
    rows, seed = _rows(arms, estimators, posterior, prior), whole_seed(rng)
    options = {"prior": prior, "progress": progress}
    first, second = (
        run_estimators(arm, rows, float(confidence_level), whole_seed(own), options)
        for arm, own in zip(arms, np.random.SeedSequence(seed).spawn(2), strict=True)
    )
    return Contrast.of(first, second, measure, seed)


def load(path: FilePath) -> Comparison | Contrast | CategoryComparison:
    """Read a result that ``result.save`` wrote. Nothing is refitted, and no code in it is run.

    Parameters
    ----------
    path
        The netCDF file.

    Returns
    -------
    Comparison, Contrast or CategoryComparison
        With its data, fits, trace and domains.

    Raises
    ------
    ValueError
        If the file is not a saved result, is damaged, or has a newer format.
    """
    from gmle_ppl import saving

    return saving.load(path)


def _rows(
    samples: Sequence[Sample], estimators: Choice | None, posterior: bool, prior: object
) -> dict[str, Estimator]:
    if estimators is None:
        names = [default_names(sample, posterior=posterior) for sample in samples]
        estimators = [name for name in names[0] if name in names[-1]]
    rows = chosen_estimators(estimators)
    has_posterior = any("prior" in estimator.options for estimator in rows.values())
    if has_posterior and not posterior:
        raise ValueError("estimators names the posterior, which posterior=False leaves out")
    if prior is not None and not has_posterior:
        raise ValueError("prior has no use with posterior=False, or without the posterior's row")
    return rows
