from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from joblib import parallel_config

import gmle_ppl as gp
from gmle_ppl.simulation import ESTIMATORS, Design, paper_designs, reproduce, run_study

NORMAL = Design("normal", lambda rng: rng.normal(1, 2), 0.5)


def test_summaries_match_their_closed_forms():
    def estimator(value, rng):
        return gp.Estimate(value - 2, value + 2, 0.95, value)

    study = run_study([NORMAL], {"value": estimator}, repetitions=4000, rng=1).squeeze()
    # P(|N(0.5, 2)| < 2) = 0.6677.
    expected = {"bias": 0.5, "spread": 2, "rmse": np.hypot(0.5, 2), "coverage": 0.6677}
    for name, value in expected.items():
        assert abs(study[name] - value) < 4 * study[f"{name}_mcse"] < 0.15
    assert study["bias_mcse"] == pytest.approx(2 / np.sqrt(4000), rel=0.05)


def test_failed_runs_are_counted_and_reported():
    def fragile(value, rng):
        if value < 0:
            raise RuntimeError("negative")
        return value

    estimators = {"fragile": fragile, "sturdy": lambda value, rng: value}
    with pytest.warns(UserWarning, match="RuntimeError: negative"):
        study = run_study([NORMAL], estimators, repetitions=40, rng=1).squeeze("design")
    negative = int((study["estimate"].sel(estimator="sturdy") < 0).sum())
    assert study["failures"].values.tolist() == [negative, 0]
    assert negative > 0


def test_a_function_that_returns_a_fit_has_its_interval():
    rows = {"gmle": "gmle", "mine": lambda sample, rng: gp.fit_gmle(sample), "point": "gmle_point"}
    low = run_study(paper_designs(3)[:1], rows, repetitions=2, rng=1)["low"].squeeze()
    np.testing.assert_array_equal(low.sel(estimator="mine"), low.sel(estimator="gmle"))
    assert low.notnull().all("repetition").values.tolist() == [True, True, False]


def test_a_study_of_estimates_computes_no_interval(monkeypatch):
    monkeypatch.setattr(gp.Fit, "summarise", None)
    study = run_study(paper_designs(3)[:1], repetitions=2, intervals=False, rng=1)
    assert not study["failures"].any()


@pytest.mark.parametrize("target", ["strata", "mixture"])
def test_an_interval_is_judged_against_its_own_target(target):
    design = Design.from_parameters("few", lambda rng, n: (200.0, rng.uniform(0.2, 0.8, n)), 40)
    aimed = replace(design, draw=lambda rng: design.draw(rng).specify(target=target))
    study = run_study([aimed], ["naive"], repetitions=400, rng=1).squeeze()
    assert study["coverage"] == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 400))


def small_study(**options):
    strata = gp.Strata([10, 30, 20, 5], [50] * 4, size=[50] * 4, keys={"g": list("aabb")})
    designs = [Design.thinned(str(rate), strata, rate) for rate in (0.2, 0.5)]
    rows = {"naive": "naive", "mrp": "mrp", "mine": lambda sample, rng: rng.random(4)}
    return run_study(designs, rows, by="g", repetitions=4, rng=5, **options)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_workers_do_not_change_the_results(backend):
    with parallel_config(backend=backend):
        xr.testing.assert_identical(small_study(n_jobs=2), small_study())


def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        with parallel_config(backend="dask"):
            on_cluster = small_study()
        assert sum(
            cluster.scheduler.task_prefixes[p].state_counts["memory"]
            for p in cluster.scheduler.task_prefixes
        )
    xr.testing.assert_identical(on_cluster, small_study())


def test_tables_1_2_and_4_agree_with_the_paper():
    z = reproduce([1, 2, 4], rng=1)["z"].dropna()
    assert len(z) == 22
    assert z.abs().max() < 3


def test_table_3_agrees_with_its_closed_form_where_the_paper_does_not():
    naive = reproduce([3], repetitions=30, rng=1).xs("naive", level="estimator")
    p = 0.5 + np.outer([0.3, 0.2, 0.1], [-1, 1])
    expected = np.average(p, axis=1, weights=1 - (1 - p) ** 4)
    assert np.all(np.abs(naive["mean"] - expected) < 3 * naive["sd"] / np.sqrt(30))
    assert naive["z"].iloc[0] > 3


def test_thinning_check_shows_the_bias_of_collapsing():
    table = gp.thinning_check(gp.datasets.tel_aviv_style(), [0.25], rng=1).loc[0.25]
    assert table["benchmark"].round(3).eq(0.434).all()
    collapse = table.loc["collapse"]
    assert collapse["bias"] == pytest.approx(0.488 - 0.434, abs=4 * collapse["bias_mcse"])


def test_thinning_check_refuses_a_survey_at_once():
    rows = pd.DataFrame({"g": list("aabb"), "y": [1, 0, 1, 1], "w": [1, 2, 3, 4]})
    with pytest.raises(ValueError, match="without survey weights"):
        gp.thinning_check(gp.read_strata(rows, outcome="y", strata="g", weight="w"))


@pytest.fixture(scope="module")
def population():
    """Twenty areas of two groups each, in which everybody's outcome is known."""
    rng = np.random.default_rng(2)
    keys = {"area": np.repeat(np.arange(20), 2), "group": ["a", "b"] * 20}
    people = rng.integers(100, 200, 40) * np.tile([1, 3], 20)
    p = np.tile([0.2, 0.6], 20) + np.repeat(rng.uniform(-0.1, 0.1, 20), 2)
    return gp.Strata(rng.binomial(people, p), people, size=people, keys=keys)


def test_scores_of_areas_match_their_closed_forms(population):
    rows = {"collapse": "collapse", "half": lambda sample, rng: np.full(len(sample), 0.5)}
    design = Design.thinned("areas", population, 0.1)
    study = run_study([design], rows, by="area", repetitions=150, rng=1).squeeze("design")
    people, successes = (c.reshape(20, 2).sum(1) for c in (population.trials, population.successes))
    p = successes / people
    np.testing.assert_allclose(study["rmse_by_domain"].sel(estimator="half"), abs(p - 0.5))
    np.testing.assert_allclose(study["observations"], 0.1 * people, rtol=0.05)
    own = study.sel(estimator="collapse")
    exact = np.sqrt(np.mean(0.9 * p * (1 - p) / (0.1 * people - 1)))
    assert abs(own["domain_rmse"] - exact) < 3 * own["domain_rmse_mcse"] < 0.005
    # Wilson's interval ignores that a tenth of the people were seen.
    assert abs(own["domain_coverage"] - 0.961) < 3 * own["domain_coverage_mcse"]
    assert study["domain_coverage"].sel(estimator="half").isnull()
    assert len(gp.plots.study_by_size(study).lines) == 4


def test_each_estimator_is_judged_against_its_own_target(population):
    def naive(target):
        return lambda sample, rng: ESTIMATORS["naive"](sample.specify(target=target), rng)

    rows = {target: naive(target) for target in ("population", "strata")}
    whole = run_study([Design.thinned("all", population, 1)], rows, by="area", repetitions=1, rng=1)
    assert np.ptp(whole["mean"].values) > 0.05
    assert max(whole["rmse"].max(), whole["domain_rmse"].max()) < 1e-12
    # Nine in ten are seen, so the actual share is known far better than the mean of p.
    design = Design.from_parameters("drawn", lambda rng, n: (0.9, rng.random(n)), 30, invited=50)
    rows = {target: naive(target) for target in ("strata", "finite")}
    study = run_study([design], rows, repetitions=300, rng=1).squeeze()
    np.testing.assert_allclose(study["coverage"], 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 300))
    assert study["width"][1] < 0.4 * study["width"][0]


def test_selective_response_keeps_the_sample_size_and_biases_collapsing(population):
    def response(strata, rng):
        return np.where(strata.keys["group"] == "a", 4, 1)

    design = Design.thinned("selective", population, 0.1, response=response)
    study = run_study([design], ["naive", "collapse"], by="group", repetitions=40, rng=1).squeeze()
    assert study["observations"].sum() == pytest.approx(0.1 * population.trials.sum(), rel=0.02)
    rates = response(population, None)
    expected = [design.truth, rates @ population.successes / (rates @ population.trials)]
    assert (abs(study["mean"] - expected) < 3 * study["mean_mcse"]).all()


def test_thinned_people_keep_their_numbers_as_sizes():
    rows = pd.DataFrame({"g": ["a"] * 90 + ["b"] * 10, "y": [0] * 90 + [1] * 10})
    design = Design.thinned("people", gp.read_strata(rows, outcome="y", strata="g"), 0.5)
    assert gp.naive(design.draw(np.random.default_rng(0))).estimate == pytest.approx(0.1)


def test_a_study_by_domain_is_refused_at_once_without_keys_or_means(population):
    with pytest.raises(ValueError, match="not among the strata's columns"):
        run_study([Design.thinned("areas", population, 0.1)], by="state")
    with pytest.raises(ValueError, match="'normal' has no means"):
        run_study([NORMAL], by="state")
