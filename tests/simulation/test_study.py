from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from joblib import parallel_config

import gmle_ppl as gp
from gmle_ppl.simulation import Design, paper_designs, reproduce, run_study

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
    return run_study(
        paper_designs(3)[:2], ["naive", "gmle_point"], repetitions=12, rng=5, **options
    )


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
