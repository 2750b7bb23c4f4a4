import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import gmle_ppl as gp
from gmle_ppl.cli import main

CONSTANTS = {str(p): lambda sample, rng, p=p: np.full(len(sample), p) for p in (0.5, 0.3)}


def log_likelihood(outcomes, p):
    return np.log(np.where(outcomes, p, 1 - p))


def test_scores_and_their_error_match_a_sum_over_people():
    table = gp.cross_validate(gp.Strata([10, 0, 20], [40, 0, 60]), CONSTANTS, rng=1)
    outcomes = np.arange(100) < 30
    gaps = log_likelihood(outcomes, 0.5) - log_likelihood(outcomes, 0.3)
    assert table.index.tolist() == ["0.3", "0.5"]
    assert table.loc["0.3"].tolist() == pytest.approx([log_likelihood(outcomes, 0.3).sum(), 0, 0])
    assert table.loc["0.5"].tolist()[1:] == pytest.approx([gaps.sum(), 10 * gaps.std(ddof=1)])


@given(st.lists(st.integers(20, 50), min_size=1, max_size=5), st.integers(2, 6))
def test_each_person_is_held_out_once(trials, folds):
    strata, seen = gp.Strata(np.array(trials) // 3, trials), []

    def spy(sample, rng):
        seen.append([sample.successes, sample.trials])
        return np.full(len(sample), 0.5)

    gp.cross_validate(strata, {"spy": spy}, folds=folds, rng=1)
    assert len(seen) == folds
    assert (np.sum(seen, axis=0) == (folds - 1) * np.array([strata.successes, trials])).all()


def test_clusters_stay_whole_and_weights_count():
    rng, seen = np.random.default_rng(1), []
    village = np.repeat(np.arange(12), 5)
    rows = pd.DataFrame({"g": village, "psu": village, "y": rng.integers(0, 2, 60)})
    rows["w"] = 1 + 3 * rows["y"]

    def spy(sample, rng):
        seen.append(sample.trials)
        assert sample.survey.respondents()[0].size == sample.trials.sum()
        return np.full(len(sample), 0.8)

    strata = gp.read_strata(rows, outcome="y", strata="g", weight="w", cluster="psu")
    table = gp.cross_validate(strata, {"spy": spy, **CONSTANTS}, folds=4, rng=1)
    assert set(np.ravel(seen)) == {0, 5}
    weights = rows["w"] / rows["w"].mean()
    assert table.loc["spy", "elpd"] == pytest.approx(weights @ log_likelihood(rows["y"], 0.8))
    gaps = np.log(0.5) - log_likelihood(rows["y"], 0.8)
    totals = (weights * (gaps - np.average(gaps, weights=weights))).groupby(village).sum()
    assert table.loc["0.5", "se"] == pytest.approx(np.sqrt(12) * totals.std())


def test_fitting_the_noise_loses():
    rng = np.random.default_rng(1)
    strata = gp.Strata(rng.binomial(4, 0.3, 300), [4] * 300)
    rows = {"own": lambda sample, rng: (sample.successes + 0.3) / (sample.trials + 1)}
    table = gp.cross_validate(strata, rows | CONSTANTS, rng=1)
    assert table.index[0] == "0.3"
    assert table.loc["own", "difference"] < -3 * table.loc["own", "se"]


def test_assumptions_on_the_unobserved_change_no_score(poll):
    assumed = poll[0].specify(odds_ratio=3, target="finite")
    assert gp.cross_validate(assumed, "mrp", rng=1).equals(gp.cross_validate(poll[0], "mrp", rng=1))


def test_an_outcome_that_was_ruled_out_scores_minus_infinity():
    rows = {"sure": lambda sample, rng: np.zeros(1), **CONSTANTS}
    assert gp.cross_validate(gp.Strata([3], [30]), rows, rng=1).loc["sure", "elpd"] == -np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 to the 41 observations"),
        ({"estimators": {"mine": lambda sample, rng: 0.5}}, "'mine' must return a fit"),
        ({"estimators": "naive"}, "index 1: 'naive' has no estimate"),
    ],
)
def test_what_cannot_be_scored_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gp.cross_validate(gp.Strata([20, 1], [40, 1]), **options, rng=1)


def test_the_command_prefers_race_to_education_and_age_in_1988(real_table, tmp_path):
    for name in ("distinct", "frame"):
        real_table(f"election88_{name}").to_csv(tmp_path / f"{name}.csv", index=False)
    arguments = [
        *("cross-validate", str(tmp_path / "distinct.csv"), "--frame", str(tmp_path / "frame.csv")),
        *("--outcome", "bush", "--strata", "state,age,edu,female,black", "--size", "N"),
        *("--covariates", "edu,age,state", "--covariates", "black,state", "--estimators", "gmle"),
        *("--seed", "1", "--format", "json"),
    ]
    best, other = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
    assert best["estimator"] == "gmle: black,state"
    assert other["difference"] < -3 * other["se"]
