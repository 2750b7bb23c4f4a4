"""Every estimator on one sample, and on each of its domains."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gmle_ppl._types import Seed
from gmle_ppl.comparison.baselines import Estimate, check_proportions, collapse, naive
from gmle_ppl.comparison.domains import split_domains
from gmle_ppl.comparison.result import Result, estimates_table, whole_seed
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.fitting import PAPER_STEPS, fit_gmle
from gmle_ppl.interval import check_level
from gmle_ppl.progress import progress_bar
from gmle_ppl.samples.attempts import Attempts
from gmle_ppl.samples.proportions import ProportionSample
from gmle_ppl.samples.strata import Strata

if TYPE_CHECKING:
    from gmle_ppl.bayes import DPPrior, Posterior

_CELLS_WORTH_A_BAR = 300


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The estimates of one mean proportion. Made by `compare`.

    Attributes
    ----------
    table
        Rows "naive", "collapse", "gmle", "gmle_em" and "posterior". Columns "estimate", "low",
        "high" and "remark".
    sample
        The data.
    gmle, gmle_em, posterior
        The fits behind those rows. `posterior` is None if it was left out.
    domains
        With `by`, a comparison for each domain, or None for one that has no observations.
    """

    sample: ProportionSample
    table: pd.DataFrame
    gmle: GMLEFit
    gmle_em: GMLEFit
    posterior: "Posterior | None"
    confidence_level: float
    seed: int
    domains: Mapping[Hashable, "Comparison | None"] = field(default_factory=dict)

    @property
    def facts(self) -> dict[str, Any]:
        sample = self.sample
        if not isinstance(sample, Strata):
            target = "mean of p over all people"
        elif sample.size is None:
            target = "mean of p over strata"
        else:
            target = "population proportion, sum(N p) / sum(N)"
        return {
            "name": sample.name,
            "model": sample.model,
            "target": target,
            "strata": len(sample),
            "observations": int(sample.trials.sum()),
            "raw_proportion": float(self.table.loc["collapse", "estimate"]),
            "empty_share": sample.empty_share,
            "empty_population_share": sample.empty_population_share,
        }

    @property
    def heading(self) -> list[str]:
        facts = self.facts
        unit, empty = (
            ("strata", "empty") if isinstance(self.sample, Strata) else ("people", "silent")
        )
        size = f"{facts['strata']:,} {unit}, {facts['empty_share']:.1%} {empty}"
        if self.sample.size is not None:
            size += f" (holding {facts['empty_population_share']:.1%} of the population)"
        lines = [
            facts["name"],
            f"{size}; {facts['observations']:,} observations; {facts['model']}",
            f"Target: {facts['target']}",
        ]
        return [line for line in lines if line]

    @property
    def notes(self) -> tuple[str, ...]:
        unseen = [str(label) for label, domain in self.domains.items() if domain is None]
        extra = [f"Domains with no observations, so no estimate: {', '.join(unseen)}."]
        return (*self.sample.notes, *(extra if unseen else []))

    @property
    def diagnostics(self) -> dict[str, Any]:
        diagnostics: dict[str, Any] = {
            name: {"log_likelihood": fit.log_likelihood, "gap": fit.gap, "converged": fit.converged}
            for name, fit in (("gmle", self.gmle), ("gmle_em", self.gmle_em))
        }
        if self.posterior is not None:
            passed = bool(self.posterior.converged)
            diagnostics["posterior"] = {**self.posterior.diagnostics, "converged": passed}
        return diagnostics

    @property
    def converged(self) -> bool:
        parts = (self.gmle, self.posterior, *self.domains.values())
        return all(part.converged for part in parts if part is not None)

    @property
    def domain_table(self) -> pd.DataFrame:
        """The rows of every domain, with its "strata", "observations" and "raw_proportion"."""
        if not self.domains:
            raise ValueError("this comparison has no domains; pass by= to compare")
        return _stacked(self.domains)

    @property
    def full_table(self) -> pd.DataFrame:
        if not self.domains:
            return self.table
        return pd.concat([_stacked({"(all)": self}), self.domain_table])

    def to_dict(self) -> dict[str, Any]:
        domains = [
            {"domain": str(label), **({} if domain is None else domain.to_dict())}
            for label, domain in self.domains.items()
        ]
        return {**super().to_dict(), "domains": domains}


def compare(
    sample: Strata | Attempts,
    *,
    by: str | ArrayLike | None = None,
    posterior: bool = True,
    prior: "DPPrior | None" = None,
    confidence_level: float = 0.95,
    rng: Seed = None,
    progress: bool = True,
) -> Comparison:
    """Estimate the mean proportion by every method.

    Parameters
    ----------
    sample
        `Strata` or `Attempts`.
    by
        One or more columns in the strata's `keys`, or a value for each stratum. Each domain is
        then also fitted alone, so that the others cannot pull it.
    posterior
        False leaves out the posterior row, and with it the import of PyMC.
    prior
        For the posterior.
    confidence_level
        Of every interval.
    rng
        A seed for the posterior.
    progress
        Show a bar on a terminal during long work.

    Examples
    --------
    >>> strata = Strata([1, 0, 2, 0], [2, 0, 5, 1])
    >>> list(compare(strata, posterior=False).table.index)
    ['naive', 'collapse', 'gmle', 'gmle_em']
    """
    check_proportions(sample)
    check_level(confidence_level)
    if prior is not None and not posterior:
        raise ValueError("prior has no use with posterior=False")
    confidence_level, seed = float(confidence_level), whole_seed(rng)
    parts = {} if by is None else split_domains(sample, by)
    domains: dict[Hashable, Comparison | None] = {}
    with progress_bar("Domains", len(parts), enabled=progress and bool(parts)) as advance:
        for number, (label, part) in enumerate(parts.items()):
            domains[label] = (
                None
                if part is None
                else compare(
                    part,
                    posterior=posterior,
                    prior=prior,
                    confidence_level=confidence_level,
                    rng=np.random.SeedSequence(seed, spawn_key=(number,)),
                    progress=False,
                )
            )
            advance(1)

    is_large = len(sample.cells) > _CELLS_WORTH_A_BAR
    with progress_bar("Fitting the GMLE", None, enabled=progress and is_large):
        anchored, recipe = fit_gmle(sample), fit_gmle(sample, method="em")
        # Both rows range over the same distributions, so one profile serves them.
        profile = anchored.space.profile_interval(lambda atoms: atoms["p"], confidence_level)

    def gmle_row(fit: GMLEFit) -> Estimate:
        return Estimate.within(profile.including(fit.estimate, fit.distribution), fit.estimate)

    rows = {
        "naive": (naive(sample, confidence_level=confidence_level), _naive_remark(sample)),
        "collapse": (collapse(sample, confidence_level=confidence_level), "pools all observations"),
        "gmle": (gmle_row(anchored), gmle_remark(anchored.converged)),
        "gmle_em": (gmle_row(recipe), f"the paper's recipe, {PAPER_STEPS:,} EM steps"),
    }
    fitted = None
    if posterior:
        from gmle_ppl.bayes import fit_dp

        fitted = fit_dp(sample, prior=prior, rng=seed, progress=progress)
        credible = Estimate.within(fitted.credible_interval(confidence_level), fitted.estimate)
        rows["posterior"] = credible, posterior_remark(fitted)
    table = estimates_table(rows)
    return Comparison(sample, table, anchored, recipe, fitted, confidence_level, seed, domains)


def gmle_remark(converged: bool) -> str:
    """The remark on the default GMLE."""
    return "penalised; profile interval" if converged else "NOT CONVERGED"


def posterior_remark(*posteriors: "Posterior") -> str:
    """The worst diagnostics among some posteriors, or whatever failed."""
    if problems := [problem for posterior in posteriors for problem in posterior.problems]:
        return f"NOT CONVERGED: {'; '.join(problems)}"
    r_hat = max(posterior.diagnostics["r_hat"] for posterior in posteriors)
    draws = min(posterior.diagnostics["ess_bulk"] for posterior in posteriors)
    return f"R-hat {r_hat:.3f}, ESS {draws:,.0f}"


def _naive_remark(sample: ProportionSample) -> str:
    if not isinstance(sample, Strata):
        return "ignores those who never answered"
    empty = np.count_nonzero(sample.trials == 0)
    return f"ignores the empty strata ({empty:,})" if empty else "no stratum is empty"


def _stacked(domains: Mapping[Hashable, Comparison | None]) -> pd.DataFrame:
    counts = ("strata", "observations", "raw_proportion")
    tables = {
        label: domain.table.assign(**{name: domain.facts[name] for name in counts})
        for label, domain in domains.items()
        if domain is not None
    }
    return pd.concat(tables, names=["domain"])
