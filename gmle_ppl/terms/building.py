"""Turn the strata's keys, sizes and kappa into terms. docs/terms.md gives the rules."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from gmle_ppl import priors
from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.keys import find_key
from gmle_ppl.data.sample import Sample
from gmle_ppl.grouping import group_index, size_steps
from gmle_ppl.limits import MAX_COEFFICIENTS, MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.terms.term import Kind, Term, Terms
from gmle_ppl.terms.variable import Request, Variable, amounts_of, crossed, variable_of

# Keys with this many levels are areas. Only the others describe an area, or two keys of 1,000
# levels would each gain 1,000 dense columns.
_MANY_LEVELS = 15
_BEND_LENGTH = 1.2  # in log size
_NEGLIGIBLE_VARIANCE = 0.02
_FURTHEST_SCORE = 4.0


def build_terms(sample: Sample) -> Terms:
    """Return the terms of the covariates and of `by`. Names, unlike a formula, bring others."""
    requests, is_formula = _requests(sample)
    pooled = _pooled(requests, len(sample))
    keyed = pooled + _slopes(requests, pooled, is_formula)
    _check_width(keyed)
    amounts = {} if is_formula else amounts_of(sample)
    size, kappa = amounts.get("size"), amounts.get("kappa")
    # A key may be called "size" too, as that of a firm is.
    of_size = _size_terms("stratum size" if "size" in sample.keys else "size", size)
    if kappa is not None and not _proportional(kappa, size):
        of_size += _size_terms("kappa", kappa)
    composition = [] if size is None else [t for a in pooled for t in _composition(a, pooled, size)]
    return Terms(
        response=(*keyed, *of_size),
        outcome=(*keyed, *composition, *of_size, *_weight_terms(sample)),
        covariates=tuple(dict.fromkeys(term.name for term in keyed)),
    )


def _requests(sample: Sample) -> tuple[list[Request], bool]:
    """Return what `by` and the covariates ask for, and whether the latter are a formula."""
    given = sample.spec.covariates
    if given == ():  # The paper's model, which not even `by` joins.
        return [], False
    by = tuple(variable_of(sample, name) for name in sample.spec.by)
    domains = [Request((), (each,), implied=True) for each in by]
    domains += [Request((), by, implied=True)] * (len(by) > 1)
    names = _names(given, sample) if isinstance(given, str) else given or ()
    if isinstance(names, str):
        from gmle_ppl.terms.formula import read_formula

        return domains + read_formula(names, sample), True
    # With names, size and kappa are terms in any case.
    amounts = {"size": sample.size, "kappa": sample.invited}
    names = [name for name in names if name in sample.keys or amounts.get(name) is None]
    named = [find_key(sample.keys, name, "covariates") for name in (*sample.spec.by, *names)]
    variables = dict(zip(sample.spec.by, by, strict=True))
    for name in (*named, *(sample.covariates if given is None else ())):
        each = variables.get(name) or variable_of(sample, name)
        # Whole numbers that all differ are taken for ids, unless the analyst names them.
        if name in named or each.kind != "whole" or len(each.levels) < len(sample):
            variables[name] = each
    return domains + [Request((each,), implied=True) for each in variables.values()], False


def _names(text: str, sample: Sample) -> list[str] | str:
    """Read a name, or names with commas between. A formula is returned as it is."""
    known = {str(key).lower() for key in sample.keys} | {"size", "kappa"}
    if text.lower() in known:
        return [text]
    names = [name if name in sample.keys else name.strip() for name in text.split(",")]
    listed = all(name.lower() in known for name in names) or ("," in text and "(" not in text)
    return names if listed else text


def _pooled(requests: Sequence[Request], strata: int) -> list[Term]:
    """Return an effect for each level, or each combination of levels, of what is not measured."""
    found: list[tuple[bool, Term]] = []
    for variables, groups, implied in requests:
        kinds = {each.kind for each in variables}
        if "measurement" in kinds or (groups and "whole" in kinds):
            continue
        codes, levels, _ = crossed(variables + groups)
        # G already gives every stratum its own effect, so only a formula can ask for another.
        if len(levels) > 1 and (len(levels) < strata or not (implied or "whole" in kinds)):
            name = _name(variables + groups)
            term = Term(name, "pooled", codes, levels, None, priors.KEY_SPREAD)
            found.append(("whole" in kinds, term))
    # Whole numbers give way to other keys, so that a state is kept and not its income.
    kept: list[Term] = []
    for whole, term in sorted(found, key=lambda pair: (pair[0], -pair[1].width)):
        if not any(_renames(term, other, whole) for other in kept):
            kept.append(term)
    return [term for _, term in found if term in kept]


def _renames(term: Term, other: Term, whole: bool) -> bool:
    """Whether a term has only the other's levels, under other names.

    Whole numbers may also have ties, as the incomes of counties do. Codes of regions differ from
    those in having two or more counties each.
    """
    alike = term.width <= other.width < 2 * term.width if whole else term.width == other.width
    return alike and int(group_index([other.codes, term.codes]).max()) < other.width


def _slopes(requests: Sequence[Request], pooled: Sequence[Term], is_formula: bool) -> list[Term]:
    """Return a slope in each request's numbers, and pooled slopes if it has categories too."""
    prior = priors.FIXED_SPREAD if is_formula else priors.SLOPE_SPREAD
    with_levels = {frozenset(term.name.split(":")) for term in pooled}
    requested = {_parts(request.variables + request.groups) for request in requests}
    terms: dict[tuple[frozenset[str], frozenset[str]], Term] = {}
    for amounts, groups in (pair for request in requests for pair in _slopes_in(request)):
        name, own, of_groups = _name(amounts), _parts(amounts), _parts(groups)
        codes, levels, example = crossed(amounts + groups)
        values = _product(amounts, example)
        if groups:
            # Without an effect for each group, the lines meet at 0, which must then stay in place.
            scores = _standardised(values, centre=of_groups in requested)
            basis = _by_group(scores, crossed(groups)[0][example])
            name = f"{name}|{_name(groups)}"
            term = Term(name, "random slope", codes, levels, basis, priors.KEY_SPREAD)
        else:
            scores = _standardised(values)
            scores = scores if is_formula else _bounded(scores)
            kind: Kind = "trend" if own in with_levels else "slope"
            term = Term(name, kind, codes, levels, scores, prior)
        # A line through two levels that have their own effects would only repeat them.
        repeats = own | of_groups in with_levels and len(crossed(amounts)[1]) <= 2
        if scores.any() and not repeats:
            terms.setdefault((own, of_groups), term)
    return list(terms.values())


def _slopes_in(request: Request) -> Iterator[tuple[tuple[Variable, ...], tuple[Variable, ...]]]:
    """Yield the variables whose product has a slope, and the groups with which it varies."""
    variables, groups, _ = request
    amounts = tuple(each for each in variables if each.kind != "category")
    categories = tuple(each for each in variables if each.kind == "category")
    if amounts and not groups:
        yield amounts, ()
    if amounts and (categories or groups):
        yield amounts, categories + groups
    if len(variables) == len(categories) == 1 and not groups and variables[0].numbers is not None:
        yield variables, ()


def _name(variables: Sequence[Variable]) -> str:
    return ":".join(each.name for each in variables)


def _parts(variables: Sequence[Variable]) -> frozenset[str]:
    """What a:b and b:a have in common."""
    return frozenset(_name(variables).split(":") if variables else ())


def _product(amounts: Sequence[Variable], strata: IntArray) -> FloatArray:
    """Multiply the variables' columns in every combination. A blank counts as its column's mean."""
    product = np.ones((strata.size, 1))
    for each in amounts:
        known = np.ma.masked_invalid(np.asarray(each.numbers))
        numbers = np.where(known.mask, known.mean(axis=0).filled(0), known.data)
        numbers /= np.abs(numbers).max(axis=0).clip(1e-300)
        columns = numbers[each.codes[strata]]
        product = (product[:, :, None] * columns[:, None]).reshape(strata.size, -1)
    return product


def _standardised(values: FloatArray, *, centre: bool = True) -> FloatArray:
    """Give each column a mean square of 1. One that differs only by rounding becomes 0."""
    values = values - centre * values.mean(axis=0)
    scale = np.sqrt(np.mean(values**2, axis=0))
    return values / np.where(scale > 1e-12, scale, np.inf)


def _bounded(scores: FloatArray) -> FloatArray:
    """Keep one far level, such as a capital city, from setting a slope or being set by it."""
    return _FURTHEST_SCORE * np.tanh(scores / _FURTHEST_SCORE)


def _by_group(scores: FloatArray, groups: IntArray) -> sparse.csr_array:
    """Put each row of scores in the columns of its group."""
    rows, width = scores.shape
    columns = groups[:, None] * width + np.arange(width)
    return sparse.csr_array((scores.ravel(), columns.ravel(), np.arange(rows + 1) * width))


def _check_width(terms: Sequence[Term]) -> None:
    """Refuse a model whose dense part, all but the widest key, would take too long to invert."""
    widest = max((term.width for term in terms if term.basis is None), default=0)
    rest = sum(term.width for term in terms) - widest
    refuse_above(rest, MAX_COEFFICIENTS, "effects, apart from the largest key's,")
    # Both links double each side.
    refuse_above(4 * widest * rest, MAX_MATRIX_ENTRIES, "pairs of a level and another effect")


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
    basis = _bounded(_standardised(np.hstack(columns)))
    return [Term(area.name, "composition", area.codes, area.levels, basis, priors.BASIS_SPREAD)]


def _proportional(invited: FloatArray, size: FloatArray | None) -> bool:
    return size is not None and np.allclose(invited / invited.max(), size / size.max(), atol=0)


def _weight_terms(sample: Sample) -> list[Term]:
    """A line in the weight that one observation stands for, where a survey's strata differ in it.

    Its likelihood equation makes the survey-weighted residuals add up to 0, as the intercept's does
    for the effective counts. So the estimate tends to the weighted one.
    """
    if sample.survey is None or not (codes := size_steps(sample.unit_weight)).any():
        return []
    people, weights = sample.effective_people, sample.unit_weight
    weights = weights * people.sum() / (people @ weights)
    means = np.bincount(codes, weights) / np.bincount(codes)
    levels = [f"{mean:.3g}" for mean in means]
    line = Term("survey weight", "slope", codes, levels, means[:, None] - 1, priors.FIXED_SPREAD)
    # Weights often follow size, so without a frame their logarithm stands in for its trend.
    return [line, *_size_terms("survey weight", weights)[: sample.exposure_estimated]]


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
