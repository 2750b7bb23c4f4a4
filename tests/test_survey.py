"""Weights and clusters: against R's survey package, a slow variance, and known populations."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit

import gmle_ppl as gp
from gmle_ppl.baselines.weighted import WeightedFit
from gmle_ppl.data.survey import Survey
from tests.two_stage import DESIGN, EqualAllocation, Plan, Population

NHANES = {"weight": "finalwgt", "cluster": "psuid", "design_strata": "stratid"}
ENDS = ["estimate", "low", "high"]
MODELS = ["mrp", "gmle"]


def nhanes(real_table, outcome, **options):
    people = real_table("nhanes2")
    return gp.read_strata(people, outcome=outcome, strata=["region", "race"], **NHANES, **options)


def errors(answer):
    return np.sqrt(answer.covariance.diagonal())


def numbers(strata, **options):
    result = gp.compare(strata, posterior=False, rng=0, **options)
    return result.full_table[ENDS]


@pytest.fixture(scope="module")
def population():
    """A simulated population of 40 areas, in which the outcome depends on age and area."""
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(
        itertools.product([f"area {i}" for i in range(40)], "fm", "abcd"),
        columns=["area", "sex", "age"],
    )
    link = np.repeat(0.25 * rng.normal(size=40), 8) + np.tile([-1.5, -0.8, 0, 0.7], 80)
    cells["N"] = rng.integers(30, 200, len(cells))
    return Population(cells.assign(X=rng.binomial(cells["N"], expit(link))), Plan(people=1000), rng)


@pytest.fixture(scope="module")
def rows(population):
    return population.draw(np.random.default_rng(1))


# R's survey package: svyciprop(method = "logit") and svyby(svymean), on the same file.
@pytest.mark.parametrize(
    ("outcome", "published"),
    [("highbp", [0.36874, 0.34005, 0.39840]), ("diabetes", [0.034285, 0.030762, 0.038197])],
)
def test_nhanes_matches_r_and_the_models_agree(real_table, outcome, published):
    strata = nhanes(real_table, outcome)
    table = gp.compare(strata, rng=0, progress=False).table[ENDS]
    assert table.loc["weighted"].tolist() == pytest.approx(published, abs=1e-5)
    models = table.loc[[*MODELS, "posterior"]]
    assert (models["estimate"] - published[0]).abs().max() < 0.01
    assert (
        ((models["high"] - models["low"]) / (published[2] - published[1])).between(0.8, 1.4).all()
    )


def test_nhanes_domains_and_design_effect_match_r(real_table):
    strata = nhanes(real_table, "highbp")
    target = strata.target.replace(domains=strata.keys["race"] - 1)
    answer = WeightedFit(strata).answer(target, 1)
    assert answer.estimates == pytest.approx([0.36082, 0.43514, 0.39305], abs=1e-5)
    assert errors(answer) == pytest.approx([0.015339, 0.021189, 0.056893], abs=1e-6)
    assert np.sqrt([-1, 1, 0] @ answer.covariance @ [-1, 1, 0]) == pytest.approx(0.0226, abs=5e-5)
    assert strata.design_effect == pytest.approx(0.0143**2 / (0.36874 * 0.63126 / 10337), rel=0.01)
    # Those whom `where` leaves out stay in the design, so a subset is a domain.
    subset = WeightedFit(nhanes(real_table, "highbp", where={"race": 3}))
    assert errors(subset.answer(subset.sample.target, 1)) == pytest.approx(0.056893, abs=1e-6)


@pytest.mark.parametrize(
    ("file", "outcome", "weight", "replicates", "freedom"),
    [
        ("rep_recs2015_fay", "ac", "NWEIGHT", "BRRWT*", 95),
        ("rep_nhanes2_brr", "overweight", "finalwgt", "brr_*", 31),
        ("rep_nhanes2_jackknife", "overweight", "finalwgt", "jkw_*", 31),
    ],
)
def test_replicate_weights_match_r(real_table, file, outcome, weight, replicates, freedom):
    expected = real_table("outcomes/rep_expected").query(
        f"file == '{file}.csv' and outcome == @outcome and centre == 'full_sample'"
    )
    people = real_table(f"outcomes/{file}")
    people["part"] = people.get("division", people.index % 2)
    design = {"replicates": replicates, "replicate_factor": expected["factor"].iloc[0]}
    strata = gp.read_strata(people, outcome=outcome, strata="part", weight=weight, **design)
    fit = WeightedFit(strata)
    for _, row in expected.iterrows():
        outside = (strata.keys["part"] != row["domain"]) & (row["domain"] != "all")
        answer = fit.answer(strata.target.replace(domains=outside.astype(int)), 1)
        assert [answer.estimates[0], errors(answer)[0]] == pytest.approx(
            [row["estimate"], row["se"]], abs=1e-8
        )
    assert fit.degrees_of_freedom(strata.target) == freedom


def slow_variance(survey, scores):
    """The textbook sum over design strata, with a score for everybody."""
    variance = 0.0
    for layer in set(survey.design_stratum):
        clusters = set(survey.cluster[survey.design_stratum == layer])
        totals = [scores[survey.cluster == cluster].sum() for cluster in clusters]
        variance += len(totals) * np.var(totals, ddof=1)
    return variance


def random_strata(seed, people, sizes_estimated=False):
    """Six strata, some perhaps empty, with people outside them and clusters of any size."""
    rng = np.random.default_rng(seed)
    cluster = np.append(np.arange(9), rng.integers(9, size=people))
    stratum = np.append(0, rng.integers(-1, 6, cluster.size - 1))
    outcome = (rng.random(cluster.size) < rng.random()).astype(float)
    weight = np.exp(rng.uniform(0, 3) * rng.normal(size=cluster.size))
    survey = Survey(stratum, outcome, weight, cluster, cluster % 3, sizes_estimated)
    x, k = (np.bincount(stratum + 1, values, 7)[1:] for values in (outcome, None))
    return gp.Strata(x, k, keys={"half": np.arange(6) // 3}, survey=survey)


@given(st.integers(0, 2**32), st.integers(0, 60))
def test_the_weighted_row_matches_a_slow_linearisation(seed, people):
    strata = random_strata(seed, people)
    survey, domains = strata.survey, np.array([0, 0, 0, 1, 1, 2])
    summary = WeightedFit(strata).summarise(strata.target.replace(domains=domains), 0.9)
    for domain, (estimate, low, high) in enumerate(zip(*summary, strict=True)):
        inside = np.isin(survey.stratum, np.flatnonzero(domains == domain))
        if not inside.any():
            assert np.isnan([estimate, low, high]).all()
            continue
        weight = survey.weight * inside
        mean = np.average(survey.outcome, weights=weight)
        assert estimate == pytest.approx(mean)
        freedom = len(set(survey.cluster[inside])) - len(set(survey.design_stratum[inside]))
        variance = slow_variance(survey, weight * (survey.outcome - mean) / weight.sum())
        if not freedom:
            assert np.isnan([low, high]).all()
        elif variance < 1e-24:
            assert high - low > 0.01
        else:
            margin = stats.t.ppf(0.95, freedom) * np.sqrt(variance) / (mean * (1 - mean))
            assert [low, high] == pytest.approx(expit(logit(mean) + np.array([-margin, margin])))


@given(st.integers(0, 2**32), st.integers(0, 60), st.booleans())
def test_effective_counts_keep_each_weighted_proportion(seed, people, sizes_estimated):
    strata = random_strata(seed, people, sizes_estimated)
    survey, (successes, trials) = strata.survey, strata.outcome_counts
    assert np.array_equal(trials > 0, strata.trials > 0)
    for i in np.flatnonzero(strata.trials):
        own = survey.stratum == i
        mean = np.average(survey.outcome[own], weights=survey.weight[own])
        assert successes[i] / trials[i] == pytest.approx(mean)
    assert 0 <= strata.design_effect < np.inf


def test_copies_of_a_person_in_one_cluster_are_worth_one(population, rows):
    single = rows.assign(wt=1.0, psu=np.arange(len(rows)), layer=0)
    copied = population.read(pd.concat([single] * 4, ignore_index=True), frame=True)
    assert copied.design_effect == pytest.approx(4, rel=0.01)
    assert copied.outcome_counts[1].sum() == pytest.approx(len(rows), rel=0.01)


def test_an_oversampled_group_is_worth_its_people():
    rng = np.random.default_rng(2)
    people = pd.DataFrame({"group": ["few", "many"] * 2000, "y": rng.binomial(1, 0.3, 4000)})
    people["wt"] = np.where(people["group"] == "few", 1, 30)
    strata = gp.read_strata(people, outcome="y", strata="group", weight="wt")
    assert strata.outcome_counts[1] == pytest.approx([2000, 2000], rel=0.15)


def test_equal_weights_and_one_person_a_cluster_give_the_unweighted_answer(population, rows):
    alone = rows.assign(wt=7.5, psu=np.arange(len(rows)), layer=0)
    designed, plain = (population.read(alone, frame=True, design=d) for d in (DESIGN, {}))
    assert designed.design_effect == pytest.approx(1)
    assert np.allclose(designed.outcome_counts, plain.outcome_counts, rtol=1e-12)
    options = {"by": "age", "estimators": ["naive", "collapse", "raking", *MODELS]}
    ours, theirs = numbers(designed, **options), numbers(plain, **options)
    assert np.allclose(ours["estimate"], theirs["estimate"], atol=1e-4)
    # A design's variance is estimated from residuals, and a model's from fitted values.
    assert ((ours - theirs).abs().max(axis=1) < 0.05 * (theirs["high"] - theirs["low"])).all()


@pytest.mark.parametrize("frame", [True, False])
def test_the_unit_of_the_weights_changes_nothing(population, rows, frame):
    first, *others = (
        numbers(
            population.read(rows.assign(wt=rows["wt"] * unit), frame=frame),
            by="age",
            odds_ratio=(0.5, 2),
        )
        for unit in (1, 1e-7, 1e200)
    )
    assert all(np.allclose(first, other, atol=1e-4) for other in others)


@pytest.mark.parametrize("frame", [True, False])
def test_informative_weights_leave_no_bias_and_areas_gain(population, frame):
    rng, runs = np.random.default_rng(3), 16
    errors, area_errors, area_misses = [], [], []
    for _ in range(runs):
        strata = population.read(population.draw(rng), frame=frame)
        result = gp.compare(strata, by="area", estimators=["collapse", "weighted", *MODELS])
        errors.append(result.table["estimate"] - population.truth)
        areas = result.domain_table.query("observations > 0")
        truths = population.area_truths[areas.index.get_level_values("domain")].to_numpy()
        area_errors.append(areas["estimate"] - truths)
        area_misses.append((areas["low"] > truths) | (areas["high"] < truths))
    errors = pd.DataFrame(errors)
    scores = errors.mean() / errors.sem()
    assert scores["collapse"] > 10
    assert scores[["weighted", *MODELS]].abs().max() < stats.t.ppf(0.999, runs - 1)
    squares = (pd.concat(area_errors) ** 2).groupby("estimator").mean()
    assert np.sqrt(squares[MODELS] / squares["weighted"]).max() < 0.6
    assert pd.concat(area_misses).groupby("estimator").mean()[MODELS].max() < 0.1


def test_without_a_frame_an_area_may_have_drawn_the_wrong_people():
    # Age all but decides the outcome, and every area has the same ages and so a proportion of 0.5.
    rng = np.random.default_rng(4)
    old = rng.random(1200) < 0.5
    people = pd.DataFrame({"area": np.repeat([f"area {i}" for i in range(120)], 10), "old": old})
    people = people.assign(y=rng.random(old.size) < np.where(old, 0.9, 0.1), wt=1)
    strata = gp.read_strata(people, outcome="y", strata=["area", "old"], weight="wt")
    result = gp.compare(strata, by="area", estimators=MODELS)
    areas = result.domain_table
    covered = ((areas["low"] < 0.5) & (areas["high"] > 0.5)).groupby("estimator").sum()
    assert covered.min() >= stats.binom.ppf(0.001, 120, 0.95)
    assert (areas["high"] - areas["low"]).mean() < 1.2 * 3.92 * 0.4 / np.sqrt(10)
    alone = result.domains["area 7"].fits["mrp"].interval()
    assert alone.low == pytest.approx(areas.loc[("area 7", "mrp"), "low"], abs=1e-4)


@pytest.mark.parametrize("frame", [True, False])
def test_under_equal_allocation_the_models_agree_with_the_weights_and_waste_no_area(frame):
    areas = EqualAllocation(rng := np.random.default_rng(5))
    strata = areas.read(areas.draw(rng), frame=frame)
    result = gp.compare(strata, by="area", estimators=["weighted", "collapse", *MODELS])
    table = result.table
    error = (table["high"] - table["low"])["weighted"] / 3.92
    gaps = (table["estimate"] - table["estimate"]["weighted"]).abs() / error
    assert gaps["collapse"] > 4
    assert gaps[MODELS].max() < 0.15
    assert np.ptp(strata.effective_people) < 1e-6


@pytest.mark.parametrize("weight", [20, 100])
def test_cases_and_controls_give_the_weighted_proportion(weight):
    rng, case = np.random.default_rng(6), np.arange(2000) < 1000
    group = rng.binomial(9, np.where(case, 0.6, 0.4)).astype(str)
    people = pd.DataFrame({"group": group, "y": case, "wt": np.where(case, 1, weight)})
    strata = gp.read_strata(people, outcome="y", strata="group", weight="wt")
    table = numbers(strata, estimators=["weighted", "naive", "raking", *MODELS])
    error = (table["high"] - table["low"])["weighted"] / 3.92
    assert table["estimate"].tolist() == pytest.approx([1 / (1 + weight)] * 5, abs=0.3 * error)


@pytest.mark.parametrize("design", [{}, {"weight": "wt"}, {"cluster": "id"}])
@pytest.mark.parametrize("successes", [(180, 90), (0, 100)])
def test_respondents_who_stand_for_themselves_have_wilsons_interval(design, successes):
    y = np.append(np.arange(900) < successes[0], np.arange(100) < successes[1])
    people = pd.DataFrame({"group": ["many"] * 900 + ["few"] * 100, "y": y, "wt": 1})
    people["id"] = people.index
    strata = gp.read_strata(people, outcome="y", strata="group", **design)
    expected = stats.binomtest(sum(successes), 1000).proportion_ci(method="wilson")
    table = numbers(strata, estimators=["naive", "collapse", "raking", *MODELS])
    assert np.abs(table - [y.mean(), *expected]).max(axis=None) < 0.004


def test_weights_that_go_with_the_outcome_do_not_predict_it():
    rng, case = np.random.default_rng(9), np.arange(2000) < 1000
    p = expit(-3.2 + 0.7 * rng.normal(size=100))
    area = np.concatenate([rng.choice(100, 1000, p=each / each.sum()) for each in (p, 1 - p)])
    people = pd.DataFrame({"area": [f"a{i:02}" for i in area], "y": case})
    people["wt"] = np.where(case, p.mean(), 1 - p.mean())
    strata = gp.read_strata(people, outcome="y", strata="area", weight="wt")
    table = gp.compare(strata, by="area", estimators=["gmle"]).domain_table.sort_index()
    assert np.sum((table["low"] < p) & (p < table["high"])) >= stats.binom.ppf(0.001, 100, 0.95)


def test_areas_of_two_clusters_neither_hide_nor_add_to_the_clusters_effect():
    rng, psu = np.random.default_rng(10), np.repeat(np.arange(2000), 30)
    p = 0.5 + rng.choice([-0.15, 0.15], 1000)[psu // 2] + rng.choice([-0.15, 0.15], 2000)[psu]
    people = pd.DataFrame(
        {"area": (psu // 2).astype(str), "psu": psu, "y": rng.random(psu.size) < p}
    )
    frame = pd.DataFrame({"area": people["area"].unique(), "N": 1e6})
    strata = gp.read_strata(
        people, outcome="y", strata="area", cluster="psu", frame=frame, size="N"
    )
    # Kish's design effect, from the correlation within clusters, given the area.
    expected = 1 + 29 * 0.15**2 / (0.25 - 0.15**2)
    assert psu.size / strata.effective_people.sum() == pytest.approx(expected, rel=0.12)


def test_a_difference_across_clusters_has_the_designs_variance_in_every_model():
    rng = np.random.default_rng(7)
    psu, sex = np.repeat(np.arange(60), 100), rng.integers(2, size=6000)
    y = rng.random(6000) < rng.beta(4, 6, 60)[psu] + 0.25 * sex
    people = pd.DataFrame({"psu": psu, "sex": np.array(["f", "m"])[sex], "y": y})
    strata = gp.read_strata(people, outcome="y", strata="sex", cluster="psu")
    result = gp.compare(
        strata, by="sex", estimators=["weighted", *MODELS, "posterior"], rng=0, progress=False
    )
    target = strata.target.replace(domains=np.arange(2))
    answers = {name: fit.answer(target, 1) for name, fit in result.fits.items()}
    found = pd.Series({name: [1, -1] @ a.covariance @ [1, -1] for name, a in answers.items()})
    found["draws"] = np.var(answers["posterior"].draws @ [1, -1])
    # The effective counts alone would make these ten times the design's.
    assert strata.design_effect > 7
    assert (found / found["weighted"]).between(0.8, 2.5).all()
    assert found["draws"] == pytest.approx(found["posterior"], rel=0.1)


@pytest.mark.parametrize("frame", [True, False])
def test_a_regression_has_the_variance_of_its_changes_with_each_cluster(frame):
    # Two slopes under a weak prior pool nothing, so refitting gives each cluster's exact part.
    rng, cells = np.random.default_rng(8), pd.DataFrame(np.indices((3, 3)).reshape(2, -1).T + 0.5)
    cells = cells.set_axis(["x", "z"], axis=1).assign(N=np.arange(1, 10) * 1e4)
    people = cells.sample(3000, replace=True, random_state=rng, ignore_index=True)[["x", "z"]]
    people["psu"] = psu = rng.integers(20, size=3000)
    link = 1.5 * (people["x"] - 1.5) + rng.normal(size=20)[psu] * (people["z"] - 1) / 2
    people["y"] = rng.random(3000) < expit(link)
    options = {"frame": cells, "size": "N"} if frame else {}

    def answer(weights):
        design = {"weight": "wt", "cluster": "psu", **options}
        strata = gp.read_strata(people.assign(wt=weights), outcome="y", strata=["x", "z"], **design)
        fit = gp.compare(strata, covariates="x + z", estimators=["mrp"]).fits["mrp"]
        return fit.answer(strata.target.replace(domains=(strata.keys["z"] > 1) * 1), 1)

    whole = answer(1.0)
    moves = [
        (answer(1 + 0.1 * (psu == each)).estimates - whole.estimates) / 0.1 for each in range(20)
    ]
    expected = 20 * np.cov(np.transpose(moves))
    # The model adds the noise that three coefficients absorb, which is about 1 part in 20.
    assert whole.covariance == pytest.approx(expected, abs=0.15 * expected.max())
    totals = whole.fit.design(whole.target, 1).standard_totals().scaled(errors(whole))
    found = whole.fit.sample.survey.covariance(totals, totals, whole=True)
    assert found == pytest.approx(expected, abs=0.02 * expected.max())


def test_arms_share_their_clusters(real_table):
    options = {"outcome": "highlead", "treatment": "highbp", "strata": ["region", "race"]}
    arms = gp.read_arms(real_table("nhanes2"), **options, **NHANES)
    result = gp.contrast(*arms, estimators=["weighted", *MODELS])
    # R's svycontrast gives 0.018281, with a standard error of 0.0088.
    fit = result.fits["weighted"]
    assert errors(fit.answer(fit.sample.target, 1)) == pytest.approx(0.0088, abs=5e-5)
    assert fit.estimate == pytest.approx(0.018281, abs=1e-6)
    assert result.table.loc["weighted", ["low", "high"]].tolist() == pytest.approx(
        [0.0004, 0.0362], abs=1e-4
    )
    assert "crude" in fit.remark
    widths = result.table["high"] - result.table["low"]
    assert (widths / (2 * stats.t.ppf(0.975, 31) * 0.0088)).between(0.85, 1.15).all()


@pytest.mark.parametrize("arms", [False, True])
def test_a_domain_against_the_whole_allows_for_its_estimated_share(real_table, arms):
    people = real_table("nhanes2")
    options = {"outcome": "highbp", "strata": ["region", "race"], **NHANES}
    people["arm"] = people["zinc"] > 85 if arms else True
    samples = (
        gp.read_arms(people, treatment="arm", **options)
        if arms
        else [gp.read_strata(people, **options)]
    )
    result = (gp.contrast if arms else gp.compare)(*samples, by="race", estimators="weighted")

    def scores(rows):
        weight = people["finalwgt"] * rows / people["finalwgt"][rows].sum()
        return weight * (people["highbp"] - weight @ people["highbp"])

    gaps = sum(
        (1 if arm else -1) * (scores(rows & (people["race"] == 1)) - scores(rows))
        for arm, rows in ((arm, people["arm"] == arm) for arm in people["arm"].unique())
    )
    layers = gaps.groupby([people["stratid"], people["psuid"]]).sum().groupby(level=0)
    margin = stats.t.ppf(0.975, 31) * np.sqrt(layers.var() @ layers.size())
    row = result.domains.difference(1).loc["weighted"]
    assert row["high"] - row["estimate"] == pytest.approx(margin, rel=1e-3)


@pytest.fixture(scope="module")
def halves(rows):
    people = rows.assign(arm=np.arange(len(rows)) % 2, half=np.arange(len(rows)) // 2 % 2)
    arms = gp.read_arms(people, treatment="arm", outcome="y", strata=["half", "age"], **DESIGN)
    return gp.contrast(*arms, by="half", estimators=["weighted", "mrp"])


def test_a_pickled_contrast_keeps_the_designs_intervals(halves):
    copy = pickle.loads(pickle.dumps(halves))
    assert copy.fits["weighted"].interval() == halves.fits["weighted"].interval()


def test_a_contrasts_domain_has_the_interval_of_its_row(halves):
    for row, fit in halves.domains[0].fits.items():
        expected = halves.domain_table.loc[(0, row), ["estimate", "low", "high"]]
        assert np.ravel(fit.summarise()) == pytest.approx(expected.tolist(), abs=1e-6)


def test_a_design_is_saved_and_shown(population, rows, tmp_path):
    result = gp.compare(population.read(rows, frame=False), by="age", posterior=False)
    assert f"design effect: {result.sample.design_effect:.2f}" in str(result)
    assert not result.misfits
    result.save(tmp_path / "survey.nc")
    loaded = gp.load(tmp_path / "survey.nc")
    assert loaded.fits["weighted"].interval(0.8) == result.fits["weighted"].interval(0.8)


def test_the_weighted_row_needs_a_design():
    strata = gp.Strata([1, 2], [3, 4])
    assert strata.design_effect is None
    with pytest.raises(ValueError, match="weight= or cluster="):
        WeightedFit(strata)


def test_without_a_frame_the_whole_is_as_wide_as_the_weighted_row():
    rng, psu = np.random.default_rng(11), np.repeat(np.arange(200), 30)
    p = expit(rng.normal(size=100)[psu // 2] + 0.6 * rng.normal(size=200)[psu])
    people = pd.DataFrame({"area": (psu // 2).astype(str), "psu": psu, "y": rng.random(6000) < p})
    strata = gp.read_strata(people, outcome="y", strata="area", cluster="psu")
    table = gp.compare(strata, by="area", estimators=["weighted", *MODELS]).table
    widths = table["high"] - table["low"]
    assert (widths / widths["weighted"]).between(0.98, 1.02).all()
