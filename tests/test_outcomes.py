"""Outcomes with several categories, and numbers."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gmle_ppl as gp
from gmle_ppl.cli import main

KEYS = ["area", "age"]
PARTIES = ["red", "blue", "green"]
ENDS = ["estimate", "low", "high"]
FRAME = pd.merge(pd.DataFrame({"area": list("ABCDEF")}), pd.DataFrame({"age": range(5)}), "cross")
FRAME["N"] = 200 + 10 * np.arange(30)


def poll(people=240, seed=1):
    """Nobody answers in the area F."""
    rng = np.random.default_rng(seed)
    rows = FRAME.iloc[rng.integers(25, size=people), :2].reset_index(drop=True)
    lean = rows["age"] / 2 + (rows["area"] == "A")
    return rows.assign(
        party=np.array(PARTIES)[np.digitize(lean + rng.logistic(size=people), [1, 2.5])],
        income=np.exp(3 + 0.4 * lean + rng.normal(0, 0.6, people)),
        w=rng.uniform(1, 3, people),
        psu=rng.integers(20, size=people),
    )


ROWS = poll()


def read(outcome, rows=ROWS, **options):
    family = {"party": "categorical", "income": "normal"}[outcome]
    options = {"family": family, "strata": KEYS, "frame": FRAME, "size": "N"} | options
    return gp.read_strata(rows, outcome=outcome, **options)


def compare(sample, **options):
    return gp.compare(sample, **{"posterior": False, "by": "area", "rng": 1} | options)


def assert_same(first, second, **tolerance):
    second = second.reindex(first.index)
    assert first[ENDS].to_numpy() == pytest.approx(
        second[ENDS].to_numpy(), nan_ok=True, **tolerance
    )


@pytest.fixture(scope="module")
def votes():
    return compare(read("party"), posterior=True)


@pytest.fixture(scope="module")
def incomes():
    return compare(read("income"), posterior=True)


class TestCategories:
    def test_shares_add_to_one_in_every_row_domain_and_stratum(self, votes):
        assert votes.table.index.names == ["category", "estimator"]
        sums = votes.full_table.groupby(["domain", "estimator"])["estimate"].sum(min_count=1)
        assert sums.dropna().to_numpy() == pytest.approx(1)
        assert sums["F"].dropna().index.tolist() == ["gmle", "mrp", "posterior"]
        assert sum(part.gmle.posterior_means() for part in votes.categories.values()) == (
            pytest.approx(1)
        )

    @pytest.mark.parametrize("target", ["population", "finite"])
    def test_two_categories_are_a_binary_outcome(self, target):
        rows = ROWS.assign(party=ROWS["party"] == "red")
        options = {"target": target, "estimators": ["naive", "raking", "mrp", "gmle"]}
        ours = compare(read("party", rows, family="ordinal", categories=[True, False]), **options)
        binary = compare(read("party", rows, family="binomial"), **options)
        assert_same(ours.categories[True].full_table, binary.full_table, abs=1e-6)

    def test_large_strata_give_the_multinomial_intervals(self):
        counts = np.array([[6000, 3000, 1000], [1500, 500, 8000], [3000, 6500, 500]])
        cells = pd.DataFrame(counts, columns=PARTIES).assign(N=[1e7, 2e7, 1e7])
        sample = gp.read_strata(cells, successes=PARTIES, family="categorical", size="N")
        result = gp.compare(sample, estimators=["naive", "gmle"]).categories
        for part, score in [
            (result["blue"], [0, 1, 0]),
            (result.difference("red", "blue"), [1, -1, 0]),
        ]:
            p, weights = counts / 10_000, np.array([0.25, 0.5, 0.25])
            error = np.sqrt(weights**2 @ (p @ np.square(score) - (p @ score) ** 2) / 10_000)
            assert part.table["estimate"].to_numpy() == pytest.approx(weights @ p @ score, abs=1e-3)
            widths = part.table["high"] - part.table["low"]
            assert widths.to_numpy() == pytest.approx(3.92 * error, rel=0.1)

    @settings(max_examples=8, deadline=None, derandomize=True)
    @given(
        st.lists(st.lists(st.integers(0, 1), min_size=4, max_size=4), min_size=2, max_size=3),
        st.permutations(range(4)),
    )
    def test_names_and_the_order_of_columns_change_nothing(self, counts, order):
        # So few counts make many ties, and some columns that are the same or empty.
        cells = pd.DataFrame([*counts, [1, 1, 0, 0]], columns=list("abcd"))
        names = {"abcd"[old]: new for old, new in zip(order, "wxyz", strict=True)}
        first, second = (
            gp.compare(
                gp.read_strata(t, successes=list(t), family="categorical"), estimators="gmle"
            )
            for t in (cells, cells.rename(columns=names).sort_index(axis=1))
        )
        assert_same(first.table.rename(index=names), second.table, abs=1e-9)

    @pytest.mark.parametrize("family", ["categorical", "ordinal"])
    def test_categories_that_nobody_chose_get_little(self, family):
        categories = ["pink", *PARTIES, "grey", "teal"]
        sample = read("party", family=family, categories=categories, frame=FRAME[:25])
        table = compare(sample, estimators="gmle").table.xs("gmle", level="estimator")
        unchosen = table.loc[["pink", "grey", "teal"]]
        assert table["estimate"].sum() == pytest.approx(1)
        assert (unchosen["estimate"] < 2 / len(ROWS)).all()
        assert unchosen["high"].between(1 / len(ROWS), 10 / len(ROWS)).all()

    def test_counts_and_rows_agree(self):
        cells = pd.crosstab([ROWS["area"], ROWS["age"]], ROWS["party"]).reset_index()
        options = {"family": "categorical", "strata": KEYS, "frame": FRAME, "size": "N"}
        samples = gp.read_strata(cells, successes=PARTIES, **options), read("party")
        assert_same(*(compare(sample, estimators="mrp").full_table for sample in samples))

    def test_a_lead_by_domain_agrees_between_the_schools(self, votes):
        lead = votes.categories.difference("red", "green")
        red, green = (votes.categories[c].full_table["estimate"] for c in ("red", "green"))
        assert lead.full_table["estimate"].to_numpy() == pytest.approx(red - green, nan_ok=True)
        # Only the GMLE lets an area that never responds be anything.
        widths = (lead.domain_table["high"] - lead.domain_table["low"]).unstack().drop("F")
        assert (widths["gmle"] / widths["posterior"]).between(0.7, 1.4).all()
        assert lead.domains.difference("A", "B").loc["gmle", "estimate"] < 0
        assert "percentage points" in lead.to_html()

    def test_a_category_is_an_ordinary_comparison(self, votes):
        red = votes.categories["red"]
        assert red.domains.ranks().loc["A", "rank"] == 6
        assert red.ladder(floors=False)["low"].is_monotonic_increasing
        assert red.tipping_point(red.table.loc["gmle", "estimate"]).estimate == pytest.approx(1)
        assert "party = red" in red.domains["A"].to_html()

    def test_a_function_gets_each_category_as_a_binary_outcome(self):
        mine = {"mine": lambda strata, rng: strata.successes.sum() / strata.trials.sum()}
        table = gp.compare(read("party"), estimators=mine).table.droplevel(1)
        assert table["estimate"].to_dict() == ROWS["party"].value_counts(normalize=True).to_dict()

    def test_a_survey_design_gives_the_lead_its_usual_error(self):
        result = compare(read("party", weight="w", cluster="psu", frame=None, size=None))
        assert result.table.groupby("estimator")["estimate"].sum().to_numpy() == pytest.approx(1)
        score = (ROWS["party"] == "red") * 1 - (ROWS["party"] == "blue")
        mean = np.average(score, weights=ROWS["w"])
        totals = (ROWS["w"] * (score - mean) / ROWS["w"].sum()).groupby(ROWS["psu"]).sum()
        usual = stats.t.interval(0.95, 19, mean, np.sqrt(20 * totals.var()))
        row = result.categories.difference("red", "blue").table.loc["weighted"]
        assert (row["low"], row["high"]) == pytest.approx(usual)

    def test_clusters_that_lean_one_way_correlate_the_splits(self):
        # Independent splits would make the lead's interval a fifth too short, and the middle
        # category's twice too long.
        rng = np.random.default_rng(3)
        psu = np.repeat(np.arange(80), 50)
        answer = np.digitize(rng.normal(0, 0.8, 80)[psu] + rng.logistic(size=psu.size), [-0.8, 0.8])
        rows = pd.DataFrame({"answer": answer, "psu": psu, "half": psu % 2, "w": 100})
        design = {"weight": "w", "cluster": "psu", "family": "ordinal"}
        strata = gp.read_strata(rows, outcome="answer", strata="half", **design)
        result = gp.compare(strata, by="half", estimators=["weighted", "mrp", "gmle"])
        lead = result.categories.difference(2, 0)
        assert lead.heading[0] == "2 less 0"
        for table in (lead.table, result.categories[1].table):
            widths = table["high"] - table["low"]
            assert widths.to_numpy() == pytest.approx(widths["weighted"], rel=0.1)
        between = lead.domains.difference(0, 1).eval("high - low")
        assert between["gmle"] == pytest.approx(between["weighted"], rel=0.15)


class TestNumbers:
    def test_the_pooled_row_is_students_interval(self, incomes):
        y, row = ROWS["income"], incomes.table.loc["collapse"]
        usual = stats.t.interval(0.95, y.size - 1, y.mean(), y.sem())
        assert (row["low"], row["high"]) == pytest.approx(usual, rel=1e-3)

    def test_the_models_agree(self, incomes):
        table = incomes.domain_table.drop("F")
        estimates, errors = (
            table["estimate"].unstack(),
            (table["high"] - table["low"]).unstack() / 4,
        )
        assert incomes.converged
        for row in ("mrp", "posterior"):
            assert ((estimates[row] - estimates["gmle"]).abs() < errors["gmle"]).all()

    @pytest.mark.parametrize(("unit", "origin"), [(1e6, 0), (1e-6, 0), (1, 1e7), (-2.5, 40)])
    def test_the_answer_follows_unit_and_origin(self, unit, origin):
        rows = ROWS.assign(income=unit * ROWS["income"] + origin)
        plain, moved = (
            compare(read("income", each, weight="w"), target="finite").full_table
            for each in (ROWS, rows)
        )
        back = (moved[ENDS] - origin) / unit
        back = back if unit > 0 else back.rename(columns={"low": "high", "high": "low"})
        assert_same(plain, back, rel=2e-3)

    def test_one_huge_value_moves_other_areas_only_as_it_moves_the_whole(self):
        rows = ROWS.copy()
        rows.loc[0, "income"] = 1000 * ROWS["income"].median()
        before, after = (compare(read("income", each), estimators="gmle") for each in (ROWS, rows))
        moves = (after.full_table["estimate"] - before.full_table["estimate"]).droplevel(1)
        assert moves.drop(["(all)", ROWS["area"][0]]).abs().max() < 1.02 * moves["(all)"]
        # The interval still knows that one person made the estimate.
        assert after.table.loc["gmle", "low"] < before.table.loc["gmle", "estimate"]

    def test_a_small_stratum_that_really_differs_is_not_capped(self):
        rng = np.random.default_rng(2)
        group = np.repeat(np.arange(41), [50] * 40 + [10])
        rows = pd.DataFrame({"group": group, "y": rng.normal(30 * (group == 40))})
        sample = gp.read_strata(rows, outcome="y", family="normal", strata="group")
        means = gp.fit_gmle(sample, covariates=[]).posterior_means()
        assert means[-1] == pytest.approx(30, abs=1.2)
        assert means[:-1].mean() == pytest.approx(0, abs=0.08)

    def test_a_tail_of_people_is_not_taken_for_strata_that_differ(self):
        rng = np.random.default_rng(3)
        rows = pd.DataFrame({"cell": rng.integers(1000, size=1500), "y": rng.lognormal(0, 1, 1500)})
        sample = gp.read_strata(rows, outcome="y", family="normal", strata="cell")
        assert gp.fit_gmle(sample, covariates=[]).posterior_means().std() < 0.1 * rows["y"].std()

    def test_a_domain_whose_people_vary_more_has_a_wider_interval(self):
        rng, area = np.random.default_rng(5), np.repeat(["calm", "wild"], 2000)
        y = np.where(area == "calm", rng.normal(0, 1, 4000), rng.normal(3, 3, 4000))
        rows, frame = pd.DataFrame({"area": area, "y": y}), pd.DataFrame({"area": area[[0, -1]]})
        sample = gp.read_strata(rows, outcome="y", family="normal", strata="area", frame=frame)
        table = compare(sample, estimators="gmle").domain_table
        usual = 3.92 * np.array([1, 3]) / np.sqrt(2000)
        assert (table["high"] - table["low"]).to_numpy() == pytest.approx(usual, rel=0.2)

    def test_a_census_is_its_own_mean(self):
        frame = ROWS.groupby(KEYS).size().rename("N").reset_index()
        table = compare(
            read("income", frame=frame), target="finite", estimators="gmle"
        ).domain_table
        for end in ENDS:
            assert table[end].to_numpy() == pytest.approx(ROWS.groupby("area")["income"].mean())

    def test_two_arms_are_contrasted(self):
        both = pd.concat([ROWS.assign(arm=0), ROWS.assign(arm=1, income=ROWS["income"] + 7)])
        arms = gp.read_arms(both, treatment="arm", outcome="income", family="normal", strata=KEYS)
        result = gp.contrast(*arms, posterior=False)
        assert result.table["estimate"].to_numpy() == pytest.approx(7)
        assert "7.00 higher with treatment" in result.to_html()
        with pytest.raises(ValueError, match="odds_ratio' has no meaning"):
            gp.contrast(*arms, measure="odds_ratio")

    @pytest.mark.skipif("GMLE_PPL_REFERENCE_DATA" not in os.environ, reason="needs reference data")
    def test_replicate_weights_give_what_r_does(self):
        folder = Path(os.environ["GMLE_PPL_REFERENCE_DATA"]) / "outcomes"
        expected = pd.read_csv(folder / "rep_expected.csv").query(
            "centre == 'full_sample' and outcome in ('energy_dollars', 'weight_kg')"
        )
        assert len(expected) == 6
        for (file, outcome, factor), rows in expected.groupby(["file", "outcome", "factor"]):
            people = pd.read_csv(folder / file)
            weight, *replicates = people.columns[4 if "recs" in file else 3 :]
            people["division"] = people.get("division", "all")
            sample = gp.read_strata(
                people, outcome=outcome, family="normal", strata="division",
                weight=weight, replicates=replicates, replicate_factor=factor,
            )  # fmt: skip
            result = gp.compare(sample, by="division", estimators="weighted")
            for row in rows.itertuples():
                fit = (result if row.domain == "all" else result.domains[row.domain]).fits[
                    "weighted"
                ]
                error = np.sqrt(fit.covariance(fit.sample.target, 1).item())
                assert (fit.estimate, error) == pytest.approx((row.estimate, row.se), rel=1e-8)


@pytest.mark.parametrize("family", ["categorical", "normal"])
def test_the_gmle_removes_most_of_the_bias_from_selective_response(family):
    rng, eager = np.random.default_rng(4), np.arange(8000) % 2
    stratum = np.repeat(np.arange(eager.size), rng.poisson(1 + 2 * eager))
    y = rng.binomial(2, 0.2 + 0.6 * eager[stratum])
    rows, frame = pd.DataFrame({"s": stratum, "y": y}), pd.DataFrame({"s": range(eager.size)})
    sample = gp.read_strata(rows, outcome="y", family=family, strata="s", frame=frame)
    result = gp.compare(sample, estimators=["naive", "gmle"], covariates=[], target="strata")
    part, truth = (result, 1) if family == "normal" else (result.categories[2], 0.34)
    naive, gmle = part.table["estimate"] - truth
    assert abs(gmle) < naive / 2


@pytest.mark.parametrize("outcome", ["party", "income"])
def test_margins_areas_and_thinning(outcome):
    margins = [FRAME.groupby(key)["N"].sum().reset_index() for key in KEYS]
    areas = pd.DataFrame({"area": list("ABCDEF"), "wealth": [1.0, 0.1, 0.2, 0, 0.1, 0.9]})
    sample = read(outcome, frame=margins, areas=areas)
    assert 90 < sample.thin(0.5, rng=1).trials.sum() < 150
    table = compare(sample, estimators="gmle").domain_table.droplevel("estimator")
    means = (table.loc["green"] if outcome == "party" else table)["estimate"]
    # Only its predictor says that the area F is like A.
    assert means["F"] > means[list("BCDE")].mean()


@pytest.mark.parametrize("name", ["votes", "incomes"])
def test_a_result_is_saved_whole(name, request, tmp_path):
    result = request.getfixturevalue(name)
    result.save(tmp_path / "result.nc")
    loaded = gp.load(tmp_path / "result.nc")
    assert (repr(loaded), loaded.to_json()) == (repr(result), result.to_json())
    if name == "votes":
        result, loaded = (each.categories.difference("blue", "green") for each in (result, loaded))
        assert_same(loaded.full_table, result.full_table, abs=1e-6)
        result.save(tmp_path / "lead.nc")
        loaded = gp.load(tmp_path / "lead.nc")
    assert_same(*(each.domains.difference("A", "F") for each in (loaded, result)), rel=1e-5)


def test_under_a_design_each_split_has_its_own_term_in_the_weights():
    rows = ROWS.assign(w=ROWS["w"] * (1 + ROWS["age"]) * np.where(ROWS["party"] == "red", 3, 1))
    first, second = (
        compare(read("party", rows, weight="w", categories=order), estimators="mrp")
        for order in (PARTIES, PARTIES[::-1])
    )
    assert_same(first.full_table, second.full_table, abs=1e-8)


def test_the_pages_show_the_answer_and_keep_labels_as_text(incomes):
    rows = ROWS.replace({"red": "<b>red</b>"})
    page = compare(read("party", rows), estimators="mrp").to_html()
    assert page.count('class="stack"') == 7
    assert "<b>red" not in page
    assert "&lt;b&gt;red" in page
    estimate = incomes.table.loc["gmle", "estimate"]
    assert f"the mean of “income” is an estimated {estimate:.2f}" in incomes.to_html()


def test_the_command(tmp_path):
    ROWS.to_csv(path := tmp_path / "poll.csv", index=False)

    def run(words):
        common = "--strata area,age --estimators collapse,mrp"
        return CliRunner().invoke(main, ["compare", str(path), *f"{common} {words}".split()])

    ordinal = "--outcome party --family ordinal --categories red,blue,green"
    found = json.loads(run(f"{ordinal} --by area --ranks --lead red blue --format json").stdout)
    assert [each["category"] for each in found["categories"]] == PARTIES
    shares = ROWS["party"].value_counts(normalize=True)
    assert found["lead"][0]["estimate"] == pytest.approx(shares["red"] - shares["blue"])
    assert len(found["ranks"]) == 15
    table = pd.read_csv(io.StringIO(run("--outcome income --family normal --format csv").stdout))
    assert table["estimate"][0] == pytest.approx(ROWS["income"].mean())
    assert "--family='categorical'" in run("--outcome party").stderr


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: read("party", family="binomial", success="red"), "third.*family='categorical'"),
        (lambda: read("income", family="binomial"), "'normal'"),
        (lambda: read("income", family="gamma"), "family must be one of"),
        (lambda: read("income", family="categorical"), "limit is 30"),
        (lambda: read("party", family="normal"), "position 0: party .red. is not a number"),
        (lambda: read("party", family="ordinal"), "needs their order in categories="),
        (lambda: read("party", categories=PARTIES[:2]), "'green' is not among the categories"),
        (lambda: gp.plots.estimates(compare(read("party"))), "one category"),
        (lambda: read("party", success="red"), "success= has no meaning"),
        (lambda: read("income", categories=[1, 2]), "categories= has no meaning"),
        (lambda: read("income", ROWS.assign(income=3)), "3 for everybody"),
        (lambda: gp.read_strata(FRAME, successes=["age", "N"]), "need family='categorical'"),
        (lambda: gp.read_strata(FRAME, family="normal"), "one row a person"),
        (
            lambda: gp.read_strata(FRAME.assign(k=9), successes=["age", "N"], family="ordinal"),
            "k '9' is not the sum",
        ),
        (lambda: compare(read("income"), odds_ratio=2), "odds_ratio has no meaning"),
        (lambda: compare(read("party"), odds_ratio=2), "odds_ratio has no meaning"),
        (lambda: compare(read("income"), estimators="mrp").tipping_point(30), "no meaning"),
        (
            lambda: compare(read("income")).domains.difference("A", "B", measure="odds_ratio"),
            "no meaning",
        ),
        (lambda: compare(read("income")).domains.differences(measure="odds_ratio"), "no meaning"),
        (lambda: gp.fit_gmle(read("party")), "Use compare"),
        (lambda: gp.contrast(read("party"), read("party")), "one category at a time"),
        (lambda: gp.cross_validate(read("income")), "needs a binary outcome"),
        (lambda: gp.cross_validate(read("income", weight="w")), "needs a binary outcome"),
        (lambda: gp.cross_validate(read("party", weight="w")), "needs a binary outcome"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_categories_that_differ_only_in_letter_case_are_refused_with_advice_that_works():
    rows = ROWS.assign(party=ROWS["party"].mask(ROWS.index < 9, ROWS["party"].str.title()))
    with pytest.raises(ValueError, match=r"may be one category.*categories="):
        read("party", rows)
    assert np.array_equal(*(read("party", r, categories=PARTIES).counts for r in (rows, ROWS)))
