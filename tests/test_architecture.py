"""Each file on the architecture page adds a thing that works everywhere."""

import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import gmle_ppl as gp
from gmle_ppl.cli import main
from gmle_ppl.comparison.registry import ESTIMATORS
from gmle_ppl.simulation import paper_designs, run_study

PAGE = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text("utf-8")
ESTIMATOR_FILE, MODEL_FILE, TERM_FILE, INTERVAL_FILE = re.findall(
    r"^```python\n(.*?)^```", PAGE, re.M | re.S
)
STRATA = gp.Strata([1, 0, 9, 0], [2, 0, 10, 6], keys={"side": list("aabb")})
# Four Monte Carlo errors of the mean of 1,000 uniform draws.
ERROR = 4 * (1 / 12 / 1000) ** 0.5


@pytest.fixture
def _unpooled():
    with patch.dict(ESTIMATORS):
        exec(ESTIMATOR_FILE, {})
        yield


@pytest.mark.usefixtures("_unpooled")
class TestANewEstimator:
    def test_it_has_domains_a_ladder_a_report_and_a_file(self, tmp_path):
        result = gp.compare(STRATA, estimators=["unpooled"], by="side", rng=1)
        means = (STRATA.successes + 1) / (STRATA.trials + 2)
        by_side = result.domain_table["estimate"].to_numpy()
        assert by_side == pytest.approx(means.reshape(2, 2).mean(axis=1), abs=ERROR)
        assert result.ladder()["low"].is_monotonic_increasing
        assert "own posterior mean" in result.to_html()
        result.save(tmp_path / "result.nc")
        loaded = gp.load(tmp_path / "result.nc")
        assert repr(loaded) == repr(result)
        assert loaded.fits["unpooled"].posterior_means() == pytest.approx(means, abs=ERROR)

    def test_it_is_a_row_of_a_contrast(self):
        arms = gp.Strata([3], [3]), gp.Strata([0], [3])
        row = gp.contrast(*arms, estimators=["unpooled"], rng=1).table.loc["unpooled"]
        assert row["estimate"] == pytest.approx(4 / 5 - 1 / 5, abs=ERROR)

    def test_it_is_a_row_of_a_study(self):
        study = run_study(paper_designs(1)[:1], ["unpooled"], repetitions=2, rng=1)
        assert np.isfinite(study["coverage"]).all()

    def test_it_is_a_row_of_the_command(self):
        arguments = ["compare", "--example", "tel-aviv", "--estimators", "unpooled"]
        assert "a uniform prior in each stratum" in CliRunner().invoke(main, arguments).stdout


@pytest.mark.parametrize("method", ["anchored", "em", "exact"])
def test_a_new_model_is_fitted_by_every_method(method):
    exec(MODEL_FILE, namespace := {})
    means = np.repeat([1.0, 20.0], 200)
    sample = namespace["Waits"](np.random.default_rng(2).exponential(means))
    fit = gp.fit_gmle(sample, method=method)
    for kind in ("profile", "cells"):
        interval = fit.confidence_interval(0.999, method=kind)
        assert interval.low < means.mean() < interval.high
    # Bayes's rule under the true G is the best that any fit can do, and the raw waits do far worse.
    chances = stats.expon.pdf(sample.waits[:, None], scale=[1, 20])
    best, ours, raw = (
        np.mean((guess - means) ** 2)
        for guess in (chances @ [1, 20] / chances.sum(axis=1), fit.posterior_means(), sample.waits)
    )
    assert ours - best < (raw - best) / 2


def test_a_new_term_finds_the_late_flights_of_summer():
    exec(TERM_FILE, names := {})
    flights, terms = names["flights"], names["Terms"](names["terms"], names["terms"])
    means = names["GMLEFit"].of_model(names["Model"](flights, terms)).posterior_means()
    month = flights.keys["month"].astype(int)
    # Of all flights, 32% were late in June and July, and 16% from September to November.
    assert means[np.isin(month, [6, 7])].mean() > means[np.isin(month, [9, 10, 11])].mean() + 0.07


def test_a_new_interval_is_the_textbooks_for_large_strata():
    exec(INTERVAL_FILE, names := {})
    fit = gp.fit_gmle(gp.Strata([200, 700], [1000, 1000]))
    width = 1.96 * np.sqrt(0.2 * 0.8 + 0.7 * 0.3) / np.sqrt(1000)
    assert fit.confidence_interval(method=names["wald"]).width == pytest.approx(width, rel=0.05)
