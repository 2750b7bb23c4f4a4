"""How names, formulas and `by` become terms, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gmle_ppl as gp
from gmle_ppl.limits import MAX_COEFFICIENTS
from gmle_ppl.terms.building import build_terms


def make_strata(**more):
    """20 states with whole-number codes, by 3 ages and 2 sexes. One state's income is blank."""
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([range(20), list("abc"), [0, 1]])
    keys = keys.to_frame(index=False, name=["state", "age", "male"])
    keys["income"] = np.append(rng.lognormal(size=19), np.nan)[keys["state"]]
    keys["dollars"] = (1000 * rng.permutation(20))[keys["state"]]
    keys["tied"], keys["region"] = keys["dollars"].clip(2000), keys["state"] // 5
    keys["x"] = rng.normal(size=120)
    keys["_STATE"] = keys["state"].astype("category")
    order = ["low", "middle", "high"]
    keys["years at school"] = pd.Categorical(rng.choice(order, 120), order, ordered=True)
    return gp.Strata(rng.binomial(3, 0.4, 120), np.full(120, 3), keys=keys, **more)


STRATA = make_strata()


def line(covariates, strata=STRATA, by=None):
    return " + ".join(build_terms(strata.specify(covariates=covariates, by=by)).labels)


@pytest.mark.parametrize(
    ("covariates", "expected"),
    [
        (["AGE", "male"], "(1|age) + (1|male)"),
        ("age, male,x", "(1|age) + (1|male) + slope(x)"),
        ("years at school, age", "(1|years at school) + (1|age) + trend(years at school)"),
        ("state", "(1|state) + trend(state)"),
        ("state + age", "(1|state) + (1|age) + state"),
        ("I(state) + age", "(1|age) + I(state)"),
        ("_STATE + age", "(1|_STATE) + (1|age)"),
        ("factor(state) + exp(x)", "(1|factor(state)) + exp(x)"),
        ("~ income + (1|_STATE)", "(1|_STATE) + income"),
        ("dollars + state", "(1|dollars) + dollars + state"),
        ("dollars + (1|state)", "(1|state) + dollars"),
        ("tied + state", "(1|state) + tied + state"),
        ("region + (1|state)", "(1|region) + (1|state) + region"),
        ("np.log(income) + I(x > 0)", "(1|I(x > 0)) + log(income)"),
        ("bs(income, df=4) + I(x^2)", "bs(income, df=4) + I(x ** 2)"),
        ("I((x + 1) * x) + I(x + 1 * x)", "I((x + 1) * x) + I(x + 1 * x)"),
        ("x * age", "(1|age) + x + (0 + x|age)"),
        ("x:income + income:x", "x:income"),
        ("age * male", "(1|age) + (1|male) + (1|age:male)"),
        ("(1|age/male)", "(1|age) + (1|age:male)"),
        ("x + (x||state)", "(1|state) + x + (0 + x|state)"),
        ("(0 + male|state)", "(0 + male|state)"),
        ("(age|state)", "(1|state) + (1|age:state)"),
        ("(1|state:age:male)", "(1|state:age:male)"),
        ("(1|`years at school`)", "(1|years at school)"),
    ],
)
def test_the_heading_shows_how_each_term_entered(covariates, expected):
    assert line(covariates) == expected


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (["agee"], "did you mean 'age'"),
        ("male, agee", "did you mean 'age'"),
        ("age + (1|stat)", "did you mean 'state'"),
        (["size"], "not among the strata's columns"),
        ("age + (", "neither a column nor a formula"),
        ("state + age male", "from 'male' on"),
        ("age %in% male", "from '%' on"),
        ("log(income), age", "from ',' on"),
        ("y ~ age", "no outcome"),
        ("(x|state):age", "can only be added"),
        ("age[a]", "I\\(age == 'a'\\)"),
        ("I(-x^2)", "a sign with a power"),
        ("log(x)", "not a finite number where x is -"),
        ("log(age)", "log\\(age\\) in covariates cannot be evaluated"),
        ("log(income, x)", "cannot be evaluated"),
        ("sqr(income)", "did you mean 'sqrt'"),
        ("offset(x)", "no function 'offset'"),
        ("np.load('a')", "no function 'load'"),
    ],
)
def test_what_cannot_be_fitted_as_written_is_refused(covariates, message):
    with pytest.raises(ValueError, match=message):
        line(covariates)


def test_by_joins_names_and_formulas_but_not_the_papers_model():
    assert line(["x"], by=["age"]) == "(1|age) + slope(x)"
    assert line("male + x", by=["state"]) == "(1|state) + (1|male) + x"
    assert line("(1|state)", by=["state"]) == "(1|state)"
    assert line("1", by=["age", "male"]) == "(1|age) + (1|male) + (1|age:male)"
    assert line([], by=["age"]) == ""


def test_default_terms_pass_over_ids_constants_and_twins():
    age = STRATA.keys["age"]
    keys = {"age": age, "id": np.arange(120), "one": ["x"] * 120, "code": age + "!"}
    strata = gp.Strata(STRATA.successes, STRATA.trials, keys=keys)
    assert line(None, strata) == "(1|age)"
    assert line(["id"], strata) == "slope(id)"


def test_a_predictor_is_a_slope_and_must_hold_numbers():
    assert line(["dollars"], make_strata(predictors=["dollars"])) == "slope(dollars)"
    with pytest.raises(ValueError, match="'age' must hold numbers; got 'a'"):
        line(["age"], make_strata(predictors=["age"]))


def test_a_categorical_stays_one_in_plain_arrays():
    part = STRATA.select(STRATA.keys["male"] == 1).replace(name="men")
    assert all(isinstance(column, np.ndarray) for column in part.keys.values())
    orders = {name: order.tolist() for name, order in part.categories.items()}
    assert orders == {"_STATE": [], "years at school": ["low", "middle", "high"]}
    rebuilt = gp.Strata(part.successes, part.trials, keys=part.keys, categories=orders)
    assert line("_STATE + x", rebuilt) == "(1|_STATE) + x"
    effects = gp.fit_gmle(rebuilt, covariates="years at school").effects()
    assert effects.loc["years at school"].index.tolist() == ["low", "middle", "high"]


def test_the_heading_lists_every_term_and_effects_keep_plain_names():
    result = gp.compare(gp.datasets.flights_by_route(), estimators=["gmle"], posterior=False)
    assert (
        "Terms: (1|carrier) + (1|dest) + (1|month) + trend(month) + slope(distance) + "
        "composition(carrier) + composition(dest) + trend(size) + bend(size)"
    ) in result.heading
    assert result.effects.loc["month"].index.tolist() == list(range(1, 13))


def test_a_key_called_size_is_told_from_the_strata_sizes():
    keys = {"size": STRATA.keys["state"] % 5}
    strata = gp.Strata(STRATA.successes, STRATA.trials, size=np.arange(1, 121), keys=keys)
    assert line(None, strata).startswith("(1|size) + trend(size) + trend(stratum size)")


PIECES = ["x", "income", "state", "age", "x:age", "(1|state)", "(x|state)", "(0 + x|state)"]
PIECES += ["log(income)", "(1|x)", "age:male", "I(state)"]
NAMES = ["x", "income", "state", "age"]
MODELS = st.one_of(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map(" + ".join),
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=2),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(MODELS, min_size=4, max_size=4))
def test_terms_that_print_alike_are_alike(models):
    seen = {}
    for covariates in models:
        terms = build_terms(STRATA.specify(covariates=covariates)).outcome
        assert len({t.label for t in terms}) == len({t.notation for t in terms}) == len(terms)
        printed = frozenset(term.notation for term in terms)
        for term in terms:
            columns = term.loadings[term.codes].toarray()
            prior, first = seen.setdefault((printed, term.notation), (term.prior, columns))
            assert prior == term.prior
            assert np.allclose(first, columns)


def test_a_model_too_wide_to_finish_is_refused():
    rng, levels = np.random.default_rng(0), MAX_COEFFICIENTS + 1
    keys = {name: rng.permutation(np.arange(2 * levels) // 2).astype(str) for name in "ab"}
    strata = gp.Strata(np.zeros(2 * levels), np.ones(2 * levels), keys=keys)
    assert line("a", strata) == "(1|a)"
    with pytest.raises(ValueError, match="effects, apart from the largest key's"):
        line("a, b", strata)
