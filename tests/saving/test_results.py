"""Results come back whole, and nothing is fitted again."""

import gc
import pickle
import re
from dataclasses import asdict
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gmle_ppl as gp
from gmle_ppl import model
from gmle_ppl.fit import Check
from gmle_ppl.gmle import normal_fit, space
from gmle_ppl.saving import fits


def made_up(seed, strata=60):
    rng = np.random.default_rng(seed)
    size, place = rng.integers(50, 900, strata), np.arange(strata) % 6
    trials = rng.poisson(size / 150) * (place != 5)
    keys = {"a/b": place * 5, "age": rng.choice(["young", "old"], strata), "income": place**0.5}
    successes = rng.binomial(trials, 0.3 + place / 15)
    return gp.Strata(successes, trials, size=size, keys=keys, predictors=["income"], outcome="y")


def assert_same_fits(loaded, result):
    assert list(loaded.fits) == list(result.fits)
    for row, fit in result.fits.items():
        ours = loaded.fits[row]
        assert type(ours) is type(fit)
        np.testing.assert_allclose(ours.posterior_means(), fit.posterior_means(), rtol=1e-10)
        np.testing.assert_allclose(ours.summarise(None, 0.8), fit.summarise(None, 0.8), rtol=1e-4)
        if fit.mixing is not None:
            xr.testing.assert_allclose(ours.mixing, fit.mixing, rtol=1e-10)


@pytest.fixture(scope="module")
def areas():
    result = gp.compare(made_up(1), by="a/b", odds_ratio=(0.8, 1.5), posterior=False, rng=1)
    result.ladder()
    return result


def test_the_example_comes_back_with_its_trace_from_under_a_megabyte(round_trip, tmp_path):
    result = gp.compare(gp.datasets.tel_aviv_style().thin(0.2, rng=1), rng=2**80)
    loaded = round_trip(result)
    assert (tmp_path / "result.nc").stat().st_size < 1_000_000
    assert_same_fits(loaded, result)
    xr.testing.assert_identical(loaded.posterior.trace, result.posterior.trace)
    assert loaded.posterior.prior == result.posterior.prior
    round_trip(loaded)


@pytest.mark.parametrize(
    "sample",
    [
        gp.Strata([1, 0, 2, 0], [2, 0, 5, 1], invited=[2, 3, 5, 5]),
        gp.Strata([1, 0, 2, 0, 1], [2, 0, 5, 1, 1], size=[10, 35.5, 400, 90, 0]),
        gp.Attempts([1, 2, 3, 3], [1, 0, 1, None], 3),
        gp.Attempts([1, 2, 3, 1], [1, 0, 1, 0], 3, truncated=True),
    ],
    ids=["invited", "sizes", "censored", "truncated"],
)
def test_every_model_comes_back_whole(sample, round_trip):
    result = gp.compare(sample, posterior=False, confidence_level=0.8)
    loaded = round_trip(result)
    assert_same_fits(loaded, result)
    np.testing.assert_array_equal(loaded.sample.successes, sample.successes)


def test_covariates_domains_assumptions_and_the_ladder_come_back(areas, round_trip):
    loaded = round_trip(areas)
    assert_same_fits(loaded, areas)
    assert list(loaded.domains) == [0, 5, 10, 15, 20, 25]
    assert loaded.sample.spec == areas.sample.spec
    assert loaded.sample.predictors == ("income",)
    pd.testing.assert_frame_equal(loaded.effects, areas.effects)
    pd.testing.assert_frame_equal(loaded.ladders["gmle"], areas.ladder(), check_exact=True)


def test_differences_and_ranks_of_domains_are_computed_as_before(areas, round_trip):
    ours, theirs = round_trip(areas).domains, areas.domains
    pd.testing.assert_frame_equal(ours.difference(0, 20), theirs.difference(0, 20))
    pd.testing.assert_frame_equal(ours.ranks(), theirs.ranks())


def test_one_domain_can_be_saved_by_itself(areas, round_trip):
    assert round_trip(areas.domains[10]).label == 10


def test_a_later_versions_terms_and_solvers_change_no_number(areas, tmp_path, monkeypatch):
    areas.save(tmp_path / "result.nc")
    shown = repr(areas), areas.heading, areas.facts
    monkeypatch.setattr(model, "build_terms", None)
    monkeypatch.setattr(normal_fit, "_fit", None)
    monkeypatch.setattr(space, "solve_anchored", None)
    loaded = gp.load(tmp_path / "result.nc")
    assert (repr(loaded), loaded.heading, loaded.facts) == shown
    xr.testing.assert_allclose(loaded.gmle.mixing, areas.gmle.mixing, rtol=1e-10)
    for row, fit in areas.fits.items():
        ours = loaded.fits[row]
        np.testing.assert_allclose(ours.posterior_means(), fit.posterior_means(), rtol=1e-10)
        assert ours.estimate == pytest.approx(fit.estimate, rel=1e-10)
    for row in ("gmle", "mrp"):
        pd.testing.assert_frame_equal(loaded.fits[row].effects(), areas.fits[row].effects())


def test_domains_and_a_ladder_add_a_table_each(areas, tmp_path):
    def paths(result):
        result.save(tmp_path / "result.nc")
        with xr.open_datatree(tmp_path / "result.nc") as tree:
            return set(tree.groups)

    assert paths(areas) - paths(gp.compare(made_up(1), posterior=False)) == {
        "/domains",
        "/ladder_0",
    }


def test_a_survey_design_comes_back(round_trip):
    rng = np.random.default_rng(2)
    columns = {"g": 8, "y": 2, "w": 5, "psu": 40}
    rows = pd.DataFrame({name: rng.integers(top, size=500) for name, top in columns.items()})
    sample = gp.read_strata(
        rows.eval("w = w + 1"), outcome="y", strata="g", weight="w", cluster="psu"
    )
    result = gp.compare(sample, posterior=False)
    loaded = round_trip(result)
    np.testing.assert_equal(asdict(loaded.sample.survey), asdict(sample.survey))
    assert_same_fits(loaded, result)


def test_a_contrast_comes_back_with_both_arms_and_its_domains(round_trip):
    control = made_up(1)
    treated = control.replace(successes=np.minimum(control.successes + 1, control.trials))
    result = gp.contrast(treated, control, measure="ratio", by="age", posterior=False, rng=1)
    loaded = round_trip(result)
    assert loaded.measure == "ratio"
    assert_same_fits(loaded.control, result.control)
    assert repr(loaded.domains["old"]) == repr(result.domains["old"])


def test_replicate_weights_come_back(round_trip):
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"g": rng.integers(5, size=200), "y": rng.integers(2, size=200), "w": 2.0})
    rows[["r1", "r2", "r3", "r4"]] = 4.0 * rng.integers(2, size=(200, 4))
    options = {"weight": "w", "replicates": "r*", "replicate_factor": 1 / 4}
    sample = gp.read_strata(rows, outcome="y", strata="g", **options)
    result = gp.compare(sample, estimators=["weighted"])
    loaded = round_trip(result)
    np.testing.assert_equal(asdict(loaded.sample.survey), asdict(sample.survey))
    assert loaded.interval(0.8) == result.interval(0.8)


def test_margins_ordered_keys_and_a_finite_target_come_back(round_trip):
    plain = made_up(1)
    age = pd.Categorical(plain.keys["age"], ["young", "old"], ordered=True)
    keys = {"age": age, "area": pd.Categorical(plain.keys["a/b"])}
    sample = gp.Strata(plain.successes, plain.trials, size=plain.size, keys=keys)
    sample = sample.replace(margins=[("age", "area")], from_people=True)
    result = gp.compare(sample, by="age", target="finite", posterior=False)
    loaded = round_trip(result)
    assert_same_fits(loaded, result)
    assert (loaded.sample.margins, loaded.sample.from_people) == (sample.margins, True)
    np.testing.assert_equal(loaded.sample.categories, sample.categories)
    assert list(loaded.domains) == list(result.domains)


def test_a_posterior_keeps_its_terms_and_floors(round_trip, monkeypatch):
    def few_draws(strata, rng):
        prior = gp.DPPrior(size_slope=1, size_bend=0)
        return gp.fit_dp(strata, prior=prior, chains=2, draws=10, components=8, rng=rng)

    options = {"by": "a/b", "min_relative_rate": 0.4, "odds_ratio": 1.5, "rng": 1}
    result = gp.compare(made_up(1), estimators={"posterior": few_draws}, **options)
    monkeypatch.setattr(model, "build_terms", None)
    ours, theirs = round_trip(result).posterior, result.posterior
    np.testing.assert_allclose(ours.draws, theirs.draws)
    np.testing.assert_allclose(ours.posterior_means(), theirs.posterior_means())
    xr.testing.assert_allclose(ours.log_likelihood(), theirs.log_likelihood())
    pd.testing.assert_frame_equal(ours.effects(), theirs.effects())
    assert ours.effects().index.is_unique


def test_a_users_values_and_draws_come_back(round_trip):
    rows = {
        "values": lambda sample, rng: (sample.successes + 1) / (sample.trials + 2),
        "draws": lambda sample, rng: rng.beta(sample.successes + 1, 2, (50, len(sample))),
        "gmle": "gmle",
    }
    result = gp.compare(made_up(1), estimators=rows, by="age", rng=1)
    loaded = round_trip(result)
    assert_same_fits(loaded, result)
    assert loaded.domains["old"].interval(0.8, "draws") == result.domains["old"].interval(
        0.8, "draws"
    )


def test_the_leading_row_is_kept_and_a_loaded_result_pickles(areas, round_trip):
    loaded = round_trip(areas.led_by("mrp"))
    assert pickle.loads(pickle.dumps(loaded)).leading == "mrp"


class Shrunk(gp.Fit):
    remark = "adds one success and one failure"

    def __init__(self, sample, rng=None):
        self.sample, self.means = sample, (sample.successes + 1) / (sample.trials + 2)

    def estimates(self, target, odds_ratio):
        return target.average(self.means)

    def ends(self, target, odds_ratio, confidence_level):
        return target.average(self.means**2), target.average(self.means**0.5)

    def checks(self, seed):
        return [Check("Mine", "caution", "Odd.", pd.DataFrame({"k": [1, 2]}, ["a", "b"]), True)]


def test_users_rows_keep_their_numbers_checks_and_strata(round_trip):
    rows = {
        "a/b é": Shrunk,
        ".": lambda sample, rng: 0.25,
        "triple": lambda sample, rng: (0.3, 0.2, 0.5),
        "broken": lambda sample, rng: 1 / 0,
        "plain": lambda sample, rng: gp.fit_gmle(sample, covariates=[]),
    }
    result = gp.compare(made_up(1), estimators=rows, by="age")
    loaded = round_trip(round_trip(result))
    ours, theirs = loaded.fits["a/b é"], result.fits["a/b é"]
    pd.testing.assert_frame_equal(ours.stratum_table(), theirs.stratum_table())
    assert ours.interval() == theirs.interval()
    assert ours.checks(0) == theirs.checks(0)
    pd.testing.assert_frame_equal(ours.checks(0)[0].table, theirs.checks(0)[0].table)
    assert loaded.failed == ["broken"]
    assert loaded.fits["plain"].sample.spec.covariates == ()
    assert loaded.fits["plain"].estimate == pytest.approx(result.table.loc["plain", "estimate"])
    assert "division by zero" in loaded.to_html()


def test_a_fit_that_takes_no_other_assumption_does_not_cost_the_file(tmp_path):
    class Rigid(Shrunk):
        def estimates(self, target, odds_ratio):
            return {1: super().estimates(target, 1)}[odds_ratio]

    result = gp.compare(made_up(1), estimators={"mine": Rigid})
    result.save(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(gp.load(tmp_path / "result.nc").table, result.table)


def test_a_fit_to_a_model_that_cannot_be_saved_keeps_its_numbers(round_trip):
    def outcomes_alone(sample, rng):
        return gp.fit_gmle(gp.BinomialCounts(sample.successes, sample.trials))

    result = gp.compare(gp.Strata([1, 0, 9], [2, 4, 10]), estimators={"mine": outcomes_alone})
    assert result.failed == []
    ours, theirs = (each.fits["mine"].posterior_means() for each in (round_trip(result), result))
    np.testing.assert_array_equal(ours, theirs)


def test_every_saved_form_in_the_package_can_be_found():
    sources = (path.read_text("utf-8") for path in Path(gp.__file__).parent.rglob("*.py"))
    kinds = {k for text in sources for k in re.findall(r'^    kind\b.* = "(.+)"$', text, re.M)}
    assert kinds == {*fits._HOMES, *fits._FORMS}


def test_a_users_saved_form_is_used_only_where_its_class_exists(tmp_path):
    def define():
        class Kept(Shrunk):
            kind: ClassVar[str] = "kept"

            def to_groups(self):
                return {"/": xr.Dataset({"means": ("unit", self.means)})}

            @classmethod
            def from_groups(cls, sample, groups):
                fit = cls(sample)
                fit.means = groups["/"]["means"].values
                return fit

        return Kept

    path, means = tmp_path / "result.nc", Shrunk(made_up(1)).means
    gp.compare(made_up(1), estimators={"mine": define()}).save(path)
    gc.collect()
    elsewhere = gp.load(path)
    assert type(elsewhere.fits["mine"]).__name__ == "SavedNumbers"
    np.testing.assert_allclose(elsewhere.fits["mine"].posterior_means(), means)
    elsewhere.save(path)
    kind = define()
    fit = gp.load(path).fits["mine"]
    assert type(fit) is kind
    np.testing.assert_array_equal(fit.means, means)


@pytest.mark.parametrize("name", ["format_3", "format_3_categorical", "format_3_normal"])
def test_a_kept_file_of_this_format_still_gives_its_own_tables(name):
    # fixtures/make_format_3*.py wrote them. The tables were stored, and the fits answer afresh.
    result = gp.load(Path(__file__).parent.parent / "fixtures" / f"{name}.nc")
    if name == "format_3_categorical":
        result = result.categories[1]
    assert {row: fit.estimate for row, fit in result.fits.items()} == pytest.approx(
        result.table["estimate"].to_dict()
    )
    # A posterior's domains are drawn again, so they need not repeat in another version.
    for row in result.table.index.drop("posterior", errors="ignore"):
        stored = result.domain_table.xs(row, level="estimator")["estimate"]
        again = [domain.fits[row].estimate for domain in result.domains.values()]
        assert again == pytest.approx(stored.tolist(), rel=1e-6), row
