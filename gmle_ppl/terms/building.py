"""Turn the strata's keys, sizes and kappa into the terms of a design."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl import priors
from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.keys import find_key, number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.grouping import group_index, size_steps
from gmle_ppl.limits import MAX_COEFFICIENTS, refuse_above
from gmle_ppl.terms.formula import Request, parse_formula
from gmle_ppl.terms.term import Kind, Term, Terms
from gmle_ppl.validation import MISSING_LEVEL

_MANY_LEVELS = 15
_LEAST_FOR_TREND = 4
_BEND_LENGTH = 1.2  # in log size
_NEGLIGIBLE_VARIANCE = 0.02
_FURTHEST_SCORE = 4.0


def build_terms(source: Sample) -> Terms:
    """Return the terms for a formula, or for some names and the keys that define domains."""
    covariates = source.covariates if source.spec.covariates is None else source.spec.covariates
    by = () if source.spec.covariates == () else source.spec.by
    # A size that sums its own people's weights would leak their answers into the predictors.
    size = None if source.exposure_estimated else source.size
    if isinstance(covariates, str) and covariates not in source.keys:
        requests = parse_formula(covariates, source.keys)
    else:
        names = [covariates] if isinstance(covariates, str) else covariates
        # Size and kappa are terms in any case.
        names = [name for name in names if name in source.keys or name not in ("size", "kappa")]
        names = [find_key(source.keys, name, "covariates") for name in names]
        requests = [Request(n, (source.keys[n],)) for n in by]
        requests += [
            Request(n, (source.keys[n],), None if n not in source.predictors else source.keys[n])
            for n in dict.fromkeys(names)
            if n not in by
        ]
        if len(by) > 1:
            requests.append(Request(":".join(by), tuple(source.keys[name] for name in by)))
        requests = [replace(request, adaptable=True) for request in requests]
    keyed = _distinct([term for request in requests for term in _terms_for(request)])
    pooled = [term for term in keyed if term.kind == "pooled"]
    widths = sorted(term.width for term in keyed)
    refuse_above(sum(widths[:-1]), MAX_COEFFICIENTS, "effects, apart from the largest key's,")
    amounts = _size_terms("size", size)
    if source.invited is not None and not _proportional(source.invited, size):
        amounts += _size_terms("kappa", source.invited.clip(1).astype(float))
    composition = []
    if size is not None and requests and requests[0].adaptable:
        composition = [t for area in pooled for t in _composition(area, pooled, size)]
    return Terms(
        response=(*keyed, *amounts),
        outcome=(*keyed, *composition, *amounts),
        covariates=tuple(dict.fromkeys(term.name for term in keyed)),
    )


def _terms_for(request: Request) -> list[Term]:
    if request.adaptable and request.amount is not None:
        request = replace(request, groups=())
    coded = [number_levels(column) for column in request.groups]
    if not coded:
        return _slope(request.name, *number_levels(np.asarray(request.amount)), "slope")
    codes, levels = coded[0]
    if len(coded) > 1:
        codes = group_index([codes for codes, _ in coded])
        first = np.unique(codes, return_index=True)[1]
        levels = [" / ".join(str(names[each[unit]]) for each, names in coded) for unit in first]
    if request.amount is not None:
        return _slopes_by_group(request.name, codes, levels, request.amount)
    numbers = _as_numbers(levels) if request.adaptable else None
    if len(levels) == codes.size:
        # G already gives every stratum its own effect. Fractions measure something; ids do not.
        measures = numbers is not None and np.any(np.nan_to_num(numbers) % 1)
        return _slope(request.name, codes, levels, "slope") if measures else []
    if len(levels) == 1:
        return []
    terms = [Term(request.name, "pooled", codes, levels, None, priors.KEY_SPREAD)]
    if numbers is not None and len(levels) >= _LEAST_FOR_TREND:
        # Whole numbers may be ages or mere codes, so the data decide on a trend.
        terms += _slope(request.name, codes, levels, "trend")
    return terms


def _as_numbers(levels: Sequence[Any]) -> FloatArray | None:
    if not all(isinstance(level, Real) or level == MISSING_LEVEL for level in levels):
        return None
    return np.array([np.nan if level == MISSING_LEVEL else level for level in levels], dtype=float)


def _standardised(values: FloatArray) -> FloatArray:
    """Scores by column, 0 where missing, and bounded so that no one level can set a slope."""
    values = values / np.fmax(np.nanmax(np.abs(values), axis=0), 1e-300)
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    scores = centred / np.maximum(centred.std(axis=0), 1e-9)
    return _FURTHEST_SCORE * np.tanh(scores / _FURTHEST_SCORE)


def _finite_numbers(name: str, levels: Sequence[Any]) -> FloatArray:
    numbers = _as_numbers(levels)
    if numbers is None or np.isinf(numbers).any():
        raise ValueError(f"the covariate {name!r} needs finite numbers for a slope")
    return numbers


def _slope(name: str, codes: IntArray, levels: Sequence[Any], kind: Kind) -> list[Term]:
    if len(levels) == 1:
        return []
    basis = _standardised(_finite_numbers(name, levels))[:, None]
    return [
        Term(
            name,
            kind,
            codes,
            levels,
            basis,
            priors.SLOPE_SPREAD if kind == "slope" else priors.BASIS_SPREAD,
        )
    ]


def _slopes_by_group(
    name: str, groups: IntArray, labels: Sequence[Any], amount: NDArray[Any]
) -> list[Term]:
    values, levels = number_levels(amount)
    codes = group_index([groups, values])
    first = np.unique(codes, return_index=True)[1]
    refuse_above(first.size * len(labels), MAX_COEFFICIENTS**2, f"entries in the term {name!r}")
    scores = _standardised(_finite_numbers(name, levels))[values[first]]
    basis = scores[:, None] * (groups[first, None] == np.arange(len(labels)))
    names = [f"{labels[groups[unit]]} / {levels[values[unit]]}" for unit in first]
    return [Term(name, "slope", codes, names, basis, priors.SLOPE_SPREAD)]


def _distinct(terms: Sequence[Term]) -> list[Term]:
    """Drop a pooled term that only renames an earlier one's levels."""
    kept: list[Term] = []
    for term in terms:
        twins = (t for t in kept if t.kind == term.kind == "pooled" and t.width == term.width)
        if not any(group_index([t.codes, term.codes]).max() + 1 == t.width for t in twins):
            kept.append(term)
    return kept


def _composition(area: Term, pooled: Sequence[Term], size: FloatArray) -> list[Term]:
    """Describe each level of a many-level key by its people: their number, and who they are."""
    if area.width < _MANY_LEVELS:
        return []
    population = np.bincount(area.codes, size)
    columns = [np.log(population)[:, None]]
    for other in pooled:
        if other.width < _MANY_LEVELS:
            people = np.bincount(
                area.codes * other.width + other.codes, size, area.width * other.width
            )
            shares = people.reshape(area.width, -1) / population[:, None]
            # A key that is constant within each area, such as its region, has effects of its own.
            if shares.max(axis=1).min() < 1 - 1e-9:
                columns.append(shares[:, 1:] if other.width == 2 else shares)
    basis = _standardised(np.hstack(columns))
    return [Term(area.name, "composition", area.codes, area.levels, basis, priors.BASIS_SPREAD)]


def _proportional(invited: IntArray, size: FloatArray | None) -> bool:
    return size is not None and np.allclose(invited / invited.max(), size / size.max(), atol=0)


def _size_terms(name: str, size: FloatArray | None) -> list[Term]:
    """A line in log size, and a smooth departure from it."""
    if size is None or size.min() == size.max():
        return []
    codes = size_steps(size)
    strata = np.bincount(codes)
    log_size = np.bincount(codes, np.log(size)) / strata
    levels = [f"{value:.3g}" for value in np.exp(log_size)]
    share = strata / strata.sum()
    log_size -= share @ log_size
    centring = np.eye(share.size) - share
    kernel = np.exp(-((np.subtract.outer(log_size, log_size) / _BEND_LENGTH) ** 2) / 2)
    variances, directions = np.linalg.eigh(centring @ kernel @ centring.T)
    kept = variances > _NEGLIGIBLE_VARIANCE
    bend = directions[:, kept] * np.sqrt(variances[kept])
    # Eigenvectors have no fixed sign, and saved coefficients must mean the same on every machine.
    bend *= np.where(bend[:1] < 0, -1, 1)
    terms = [Term(name, "trend", codes, levels, log_size[:, None], priors.SLOPE_SPREAD)]
    return terms + [Term(name, "bend", codes, levels, bend, priors.BASIS_SPREAD)] * bool(kept.any())
