import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gmle_ppl as gp
from gmle_ppl.baselines.mrp import fit_mrp
from gmle_ppl.comparison.checks import run_checks
from gmle_ppl.comparison.registry import ESTIMATORS
from gmle_ppl.simulation import paper_designs, run_study

STRATA = gp.Strata([1, 0, 2, 3, 0], [2, 0, 5, 4, 0], keys={"g": ["a", "a", "a", "b", "c"]})


def laplace(sample, rng):
    return (sample.successes.sum() + 1) / (sample.trials.sum() + 2)


def numbers(result, row):
    return result.table.loc[row, ["estimate", "low", "high"]].tolist()


def test_every_kind_of_answer_is_a_row():
    result = gp.compare(
        STRATA,
        estimators={
            "number": laplace,
            "triple": lambda sample, rng: (0.5, 0.25, 0.625),
            "estimate": lambda sample, rng: gp.naive(sample, confidence_level=0.9),
            "fit": lambda sample, rng: gp.fit_gmle(sample),
            "renamed": "gmle",
        },
    )
    np.testing.assert_equal(numbers(result, "number"), [7 / 13, np.nan, np.nan])
    assert numbers(result, "triple") == [0.5, 0.25, 0.625]
    assert result.table.loc["estimate", "low"] == gp.naive(STRATA, confidence_level=0.9).low
    assert "a 90% interval" in result.table.loc["estimate", "remark"]
    assert numbers(result, "fit") == numbers(result, "renamed")
    assert result.gmle is result.fits["renamed"]
    assert (result.leading, result.posterior, result.converged) == ("renamed", None, True)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_function_sees_every_choice():
    own = {"built in": "naive", "mine": lambda sample, rng: gp.naive(sample)}
    result = gp.compare(STRATA, estimators=own, odds_ratio=3, target="mixture")
    assert numbers(result, "mine") == numbers(result, "built in")
    assert result.table.loc["mine", "estimate"] > gp.naive(STRATA).estimate + 0.1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample, rng: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda sample, rng: None, "must return a number"),
        (lambda sample, rng: "0.5", "must return a number"),
        (lambda sample, rng: (0.1, 0.9), "must return a number"),
        (lambda sample, rng: (0.1, 0.9, 0.5), "the order is"),
        (lambda sample, rng: np.array([0.5, 0.4, 0.6]), "each of the 5 strata"),
        (lambda sample, rng: [0.5, np.nan, 0, 0, 0], "index 1: the value must be"),
        (lambda sample, rng: [0.5, 0.5, 2, 0, 0], "from 0 to 1; got 2"),
        (lambda sample, rng: np.nan, "the estimate is nan"),
    ],
)
def test_a_function_that_fails_costs_only_its_row(function, message):
    rows = {"mine": function, "naive": "naive"}
    result = gp.compare(STRATA, by="g", estimators=rows)
    assert (result.failed, result.converged, result.leading) == (["mine"], False, "naive")
    assert message in repr(result)
    assert json.loads(result.to_json())["estimates"]["mine"]["estimate"] is None
    assert result.table.loc["naive", "estimate"] == pytest.approx(0.55)
    assert any(c.verdict == "fail" and message in c.sentence for c in run_checks(result))
    assert gp.contrast(STRATA, STRATA, estimators=rows).failed == ["mine"]


def test_a_plain_function_is_asked_about_each_domain():
    def fussy(sample, rng):
        if len(sample) == 1:
            raise ValueError("too few strata")
        return 0.5

    result = gp.compare(STRATA, by="g", estimators={"mine": laplace, "fussy": fussy})
    estimates = result.domain_table["estimate"].unstack()
    np.testing.assert_allclose(estimates["mine"], [4 / 9, 4 / 6, np.nan])
    np.testing.assert_allclose(estimates["fussy"], [0.5, np.nan, np.nan])
    assert "too few strata" in result.domain_table.loc[("b", "fussy"), "remark"]
    assert result.domains["b"].fits["mine"].estimate == pytest.approx(4 / 6)


def test_a_row_does_not_depend_on_the_other_rows():
    def noisy(sample, rng):
        return rng.random()

    alone, second = (
        gp.compare(STRATA, estimators=rows, rng=5)
        for rows in ({"b": noisy}, dict(a=noisy, b=noisy))
    )
    assert alone.table.loc["b", "estimate"] == second.table.loc["b", "estimate"]


def test_a_registered_estimator_serves_compare_contrast_and_studies(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "laplace", None)
    del ESTIMATORS["laplace"]
    gp.register(gp.Estimator("laplace", laplace, "Adds one of each.", "#000000"))
    result = gp.compare(STRATA, estimators=["laplace"])
    assert (result.describe("laplace"), result.colour("laplace")) == (
        "Adds one of each.",
        "#000000",
    )
    other = gp.Strata([0] * 5, [1] * 5)
    difference = gp.contrast(STRATA, other, estimators="laplace").table.loc["laplace", "estimate"]
    assert difference == pytest.approx(7 / 13 - 1 / 7)
    study = run_study(paper_designs(1)[:1], ["laplace", "collapse"], repetitions=2, rng=1)
    assert np.ptp(study["mean"].values) < 0.001
    with pytest.raises(ValueError, match="needs a new name"):
        gp.register(gp.Estimator("naive", laplace))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": ["gmel"]}, "did you mean 'gmle'"),
        ({"estimators": []}, "at least one row"),
        ({"estimators": [laplace]}, "give each function a name"),
        ({"estimators": ["posterior"], "posterior": False}, "posterior=False leaves out"),
        ({"estimators": ["naive"], "prior": object()}, "prior has no use"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gp.compare(STRATA, **options)


@pytest.mark.parametrize(
    "changed",
    [
        lambda sample: sample.specify(target="strata"),
        lambda sample: sample.specify(odds_ratio=3),
        lambda sample: sample.select(np.arange(len(sample))[::-1]),
    ],
)
def test_a_fit_to_another_question_keeps_its_own_answer(poll, changed):
    def mine(sample, rng):
        return gp.fit_gmle(changed(sample), covariates=[])

    result = gp.compare(poll[0], estimators={"mine": mine})
    assert result.table.loc["mine", "estimate"] == pytest.approx(mine(poll[0], None).estimate)
    assert "for its own strata or target" in result.table.loc["mine", "remark"]


def test_a_fit_to_reordered_strata_does_not_scramble_the_domains():
    strata = gp.Strata([90, 80, 10, 20], [100] * 4, keys={"g": ["a", "a", "b", "b"]})

    def backwards(sample, rng):
        return gp.fit_gmle(sample.select(np.arange(len(sample))[::-1]))

    result = gp.compare(strata, by="g", estimators={"mine": backwards})
    np.testing.assert_allclose(result.domain_table["estimate"], [0.85, 0.15], atol=0.02)


def test_bare_numbers_have_no_ladder_or_tipping_point():
    rows = {"mine": lambda sample, rng: (0.5, 0.4, 0.6)}
    result = gp.compare(STRATA, estimators=rows, odds_ratio=(0.5, 2))
    contrast = gp.contrast(STRATA, STRATA, estimators=rows)
    for ask in (result.ladder, lambda: result.tipping_point(0.3), contrast.tipping_map):
        with pytest.raises(ValueError, match="'mine' has no fit"):
            ask()
    assert result.shown_ladder is None
    assert contrast.shown_ladder is None


def test_a_loaded_function_still_answers_for_its_domains(tmp_path):
    def mine(sample, rng):
        return tuple(laplace(sample, rng) + np.array([0, -0.1, 0.1]))

    result = gp.compare(STRATA, by="g", estimators={"mine": mine})
    result.save(tmp_path / "result.nc")
    loaded = gp.load(tmp_path / "result.nc").domains["b"].interval(0.9)
    assert loaded == result.domains["b"].interval(0.9)
    assert loaded.estimate == pytest.approx(4 / 6)


def test_a_misfit_of_a_users_row_names_it():
    quota = gp.Strata([1] * 300 + [0] * 300, [2] * 300 + [0] * 300)
    own = gp.compare(quota, estimators={"mine": lambda sample, rng: gp.fit_gmle(sample)})
    built_in = gp.compare(quota, estimators=["gmle"]).misfits
    assert built_in
    assert own.misfits == tuple(f"In the row mine: {line}" for line in built_in)


def test_a_domain_of_a_sampled_fit_has_its_own_draws():
    class Drawn(gp.Fit):
        def __init__(self, sample):
            self.sample, self.p = sample, np.random.default_rng(0).random((2, 50, len(sample)))

        def target_draws(self, target, odds_ratio):
            return np.apply_along_axis(target.average, -1, self.p)

        def estimates(self, target, odds_ratio):
            return self.target_draws(target, odds_ratio).mean(axis=(0, 1))

        def ends(self, target, odds_ratio, confidence_level):
            draws = self.target_draws(target, odds_ratio)
            return draws.min(axis=(0, 1)), draws.max(axis=(0, 1))

    result = gp.compare(STRATA, by="g", estimators={"mine": lambda sample, rng: Drawn(sample)})
    expected = result.fits["mine"].p[..., :3].mean(axis=-1)
    np.testing.assert_allclose(result.domains["a"].fits["mine"].draws, expected)


@pytest.mark.parametrize("choices", [{}, {"odds_ratio": 2}, {"target": "finite"}])
def test_a_copy_of_mrp_that_returns_stratum_values_gets_its_domains(poll, choices):
    rows = {"mrp": "mrp", "mine": lambda sample, rng: fit_mrp(sample).posterior_means()}
    result = gp.compare(poll[0], by="area", estimators=rows, **choices)
    estimates = result.domain_table["estimate"].unstack()
    np.testing.assert_allclose(estimates["mine"], estimates["mrp"], atol=1e-8)
    assert "rerun" not in result.table.loc["mine", "remark"]


def flat_prior(sample, rng):
    failures = sample.trials - sample.successes
    return rng.beta(1 + sample.successes, 1 + failures, (20_000, len(sample)))


def test_draws_by_strata_give_intervals_a_ladder_and_a_report():
    result = gp.compare(STRATA, by="g", estimators={"mine": flat_prior}, rng=1)
    exact = [2 / 3, *stats.beta(4, 2).interval(0.95)]
    assert numbers(result.domains["b"], "mine") == pytest.approx(exact, abs=0.01)
    assert result.ladder().iloc[0, 1:].tolist() == pytest.approx([0, 1])
    assert "20,000 draws" in result.to_html()


@pytest.mark.parametrize("function", [flat_prior, lambda sample, rng: rng.random(len(sample))])
def test_stratum_values_are_saved(tmp_path, function):
    result = gp.compare(STRATA, by="g", estimators={"mine": function}, rng=1)
    result.save(tmp_path / "result.nc")
    loaded = gp.load(tmp_path / "result.nc")
    assert loaded.domain_ladder().equals(result.domain_ladder())
    assert loaded.tipping_point(0.7).estimate == result.tipping_point(0.7).estimate


def test_a_tuple_is_a_triple_and_an_array_is_strata():
    three = gp.Strata([1, 0, 2], [2, 1, 2], labels=list("abc"), keys={"g": list("xxy")})
    answers = {
        "tuple": (0.5, 0.1, 0.6),
        "array": np.array([0.5, 0.1, 0.6]),
        "series": pd.Series([0.6, 0.1, 0.5], list("cba")),
    }
    rows = {name: lambda sample, rng, answer=answer: answer for name, answer in answers.items()}
    result = gp.compare(three, by="g", estimators=rows)
    assert result.table["estimate"].tolist() == pytest.approx([0.5, 0.4, 0.4])
    assert result.domains["y"].table["estimate"].tolist() == pytest.approx([0.5, 0.6, 0.6])
    assert result.table["remark"].str.contains("rerun on each domain").tolist() == [1, 0, 0]
