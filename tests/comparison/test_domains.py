import json

import numpy as np
import pandas as pd
import pytest

import gmle_ppl as gp


def collapsed(strata, by, **options):
    result = gp.compare(strata, by=by, estimators=["collapse"], **options)
    return result.domain_table["estimate"].droplevel("estimator").to_dict()


def test_covariates_add_rows_and_are_named(by_area):
    assert list(by_area.table.index) == ["naive", "collapse", "raking", "mrp", "gmle", "gmle_em"]
    assert by_area.heading[-1].startswith("Terms: (1|area) + (1|age) + (1|sex) + ")
    effects = by_area.effects.loc["age"]
    # The old have 1.5 more on the logit, and ten times the response.
    gaps, errors = effects.loc["old"] - effects.loc["young"], np.hypot(*effects.iloc[1:].to_numpy())
    assert abs(gaps["p"] - 1.5) < 3 * errors[3]
    assert gaps["response"] == pytest.approx(np.log(10), abs=0.3)


@pytest.mark.parametrize("row", ["mrp", "gmle", "gmle_em"])
def test_domains_add_up_and_include_one_with_no_respondent(by_area, row):
    table, strata = by_area.domain_table.xs(row, level="estimator"), by_area.sample
    people = np.bincount(strata.keys["area"], strata.size)
    assert np.average(table["estimate"], weights=people) == pytest.approx(
        by_area.fits[row].estimate
    )
    assert table.loc[0, ["observations", "remark"]].tolist() == [0, "no observations"]
    assert (table["high"] - table["low"]).idxmax() == 0


def test_the_joint_fit_beats_each_area_alone(poll, by_area):
    strata, p = poll
    truth = strata.target.replace(domains=strata.keys["area"]).average(p)
    errors = by_area.domain_table["estimate"].unstack().sub(truth, axis=0).iloc[1:]
    squares = (errors**2).mean()
    assert squares["gmle"] < 0.6 * squares["naive"] < squares["collapse"]


@pytest.mark.parametrize("area", [0, 5])
def test_a_domain_behaves_as_a_comparison(by_area, area):
    view, row = by_area.domains[area], by_area.domain_table.loc[(area, "gmle")]
    interval = view.gmle.confidence_interval()
    assert (interval.estimate, interval.low, interval.high) == pytest.approx(tuple(row.iloc[:3]))
    assert view.table.loc["gmle", "estimate"] == row["estimate"]
    inside = by_area.sample.keys["area"] == area
    np.testing.assert_allclose(view.gmle.posterior_means(), by_area.gmle.posterior_means()[inside])
    assert (len(view.sample), view.whole, view.domains) == (6, by_area, {})
    assert f"area = {area}" in repr(view)
    half = view.interval(0.5)
    assert interval.low < half.low < half.high < interval.high


def test_json_has_every_domain(by_area):
    domains = json.loads(by_area.to_json())["domains"]
    assert [domain["domain"] for domain in domains] == list(map(str, range(12)))
    assert domains[0]["estimates"]["naive"]["estimate"] is None
    assert domains[5]["estimates"]["gmle"] == by_area.domains[5].table.loc["gmle"].to_dict()
    assert domains[5]["data"]["observations"] == by_area.domains[5].sample.trials.sum()


def test_a_note_says_when_by_is_not_among_the_terms(poll, by_area):
    assert not by_area.notes
    result = gp.compare(poll[0], by="area", covariates=[], estimators=["naive"])
    assert "Not among the terms: area." in result.notes[0]


@pytest.fixture
def towns():
    columns = {"x": [1, 0, 3, 0], "k": [4, 0, 4, 2], "N": [30, 0, 10, 20]}
    return pd.DataFrame({**columns, "region": ["north", "east", "south", "west"]})


@pytest.mark.parametrize("strata_sorted", [False, True])
@pytest.mark.parametrize("by_sorted", [False, True])
def test_a_series_is_aligned_by_its_index(towns, strata_sorted, by_sorted):
    table, other = (towns.sort_values("N") if s else towns for s in (strata_sorted, by_sorted))
    expected = {"north": 0.25, "south": 0.75, "west": 0}
    assert collapsed(gp.Strata(table.x, table.k, size=table.N), other.region) == expected
    assert collapsed(gp.read_strata(table, size="N"), other.region) == expected


def test_a_series_is_aligned_by_labels_or_refused():
    strata = gp.Strata([1, 0, 2], [2, 1, 2], labels=list("pqr"))
    assert collapsed(strata, pd.Series(["u", "u", "v"], list("rqp"))) == {"u": 2 / 3, "v": 0.5}
    assert collapsed(strata, pd.Series(["v", "u", "u"])) == {"u": 2 / 3, "v": 0.5}
    numbered = gp.Strata([1, 0, 2], [2, 1, 2], labels=[2, 1, 0])
    for sample, index in ((strata, [2, 1, 0]), (strata, list("pqz")), (numbered, None)):
        with pytest.raises(ValueError, match="does not say which stratum"):
            collapsed(sample, pd.Series(["v", "u", "u"], index))


def test_an_array_never_replaces_a_key():
    strata = gp.Strata([1, 0, 2], [2, 1, 2], keys={"domain": ["a", "b", "b"]})
    result = gp.compare(strata, by=np.array([1, 1, 2]), estimators=["collapse"])
    assert list(result.domains) == [1, 2]
    assert result.sample.keys["domain"].tolist() == ["a", "b", "b"]
    with pytest.raises(ValueError, match="one value for each of the 3 strata"):
        gp.compare(strata, by=[1, 2])


def test_several_columns_stay_apart():
    keys = {"a": ["x / y", "x", "1", "1"], "b": ["z", "y / z", None, "z"]}
    estimates = collapsed(gp.Strata([1, 0, 2, 1], [2, 1, 2, 4], keys=keys), ["a", "B"])
    assert estimates == {
        "1 / (missing)": 1,
        "1 / z": 0.25,
        "'x' / 'y / z'": 0,
        "'x / y' / 'z'": 0.5,
    }


def test_awkward_domains_are_kept_and_stay_text():
    labels = ["=1+1", "unseen", None, "[red]\x1b"]
    strata = gp.Strata([1, 0, 1, 2], [2, 0, 3, 2], keys={"g": labels})
    result = gp.compare(strata, by="g", posterior=False)
    assert set(result.domains) == {"=1+1", "unseen", "(missing)", "[red]\x1b"}
    assert "[red]\\x1b" in repr(result)
    assert "\n'=1+1," in result.to_csv()
    with pytest.raises(ValueError, match=r"not among the strata's columns \['g'\]"):
        gp.compare(strata, by="h")


def test_rare_outcomes_add_up():
    rng = np.random.default_rng(1)
    trials = rng.poisson(2, 2000)
    strata = gp.Strata(rng.binomial(trials, 0.001), trials)
    result = gp.compare(strata, by=np.arange(2000) % 100, estimators=["gmle"])
    assert result.domain_table["estimate"].mean() == pytest.approx(result.gmle.estimate)
    assert result.gmle.estimate < 0.003
