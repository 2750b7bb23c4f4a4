from io import BytesIO

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import gmle_ppl as gp
from gmle_ppl import plots
from gmle_ppl.simulation import Design, paper_designs, run_study


def labelled(ax, label):
    return next(artist for artist in ax.get_children() if artist.get_label() == label)


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def interval_ends(ax):
    return np.vstack([np.array(lines.get_segments())[:, :, 0] for lines in ax.collections])


def test_estimates_shows_each_row_in_its_own_colour(result, ax):
    assert plots.estimates(result, truth=0.434, ax=ax) is ax
    assert row_names(ax) == list(result.table.index)
    np.testing.assert_allclose(interval_ends(ax), result.table[["low", "high"]])
    points = {to_hex(line.get_color()).upper(): line.get_xdata()[0] for line in ax.lines[:-1]}
    assert points == {plots.COLOURS[name]: x for name, x in result.table["estimate"].items()}
    assert labelled(ax, "truth").get_xdata()[0] == 0.434


def test_without_axes_a_plot_opens_a_figure(result):
    import matplotlib.pyplot as plt

    opened = [plots.estimates(result).figure, plots.mixings(result)[0].figure]
    assert [plt.figure(number) for number in plt.get_fignums()[-2:]] == opened
    for figure in opened:
        plt.close(figure)


def test_data_shows_the_mean_ratio_at_each_k(ax):
    plots.data(gp.Strata([0] * 10 + [3] * 10 + [0], [1] * 10 + [4] * 10 + [0]), ax=ax)
    assert labelled(ax, "mean by K").get_xydata().tolist() == [[1, 0], [4, 0.75]]
    assert labelled(ax, "mean of X / K").get_ydata()[0] == 0.375
    assert labelled(ax, "all pooled").get_ydata()[0] == 0.6
    assert "1 more" in ax.get_xlabel()


def test_a_million_strata_draw_one_marker_for_each_distinct_outcome(ax):
    sample = gp.Strata(np.tile([0, 1, 1, 0], 250_000), np.tile([0, 1, 2, 2], 250_000))
    plots.data(sample, ax=ax)
    plots.shrinkage(gp.fit_gmle(sample, method="em", steps=5), ax=ax)
    assert [len(points.get_offsets()) for points in ax.collections] == [3, 4]


def test_shrinkage_puts_empty_strata_apart(result, ax):
    plots.shrinkage(result, ax=ax)
    empty = result.sample.trials == 0
    for points, fit in zip(ax.collections, (result.gmle, result.posterior), strict=True):
        x, y = points.get_offsets().T
        assert y[x < 0].tolist() == pytest.approx([fit.posterior_means()[empty][0]], abs=0.002)


def test_a_domains_shrinkage_has_only_its_own_strata(poll, ax):
    plots.shrinkage(poll.domains["County 7"], ax=ax)
    expected = poll.gmle.posterior_means()[poll.sample.keys["county"] == "County 7"]
    np.testing.assert_allclose(
        sorted(ax.collections[0].get_offsets()[:, 1]), sorted(expected), atol=0.002
    )


def test_mixings_share_scales_and_surround_the_mean(result):
    pair = plots.mixings(result, ax=Figure().subplots(1, 2))
    assert pair[0].axis() == pair[1].axis()
    for ax, fit in zip(pair, (result.gmle, result.posterior), strict=True):
        densest = ax.collections[0].get_paths()[-1]
        assert densest.contains_point((result.sample.trials.mean(), fit.estimate))


def test_a_few_atoms_are_drawn_one_by_one(example_one, ax):
    # To reach the lowest mean, all the silent must have p = 0.
    plots.mixing(example_one.gmle.identified_range(drop=0).low_mixing, ax=ax)
    (points,) = ax.collections
    mean = np.average(points.get_offsets()[:, 1], weights=points.get_sizes())
    assert mean == pytest.approx(0.25, abs=0.01)


def test_a_single_parameter_is_drawn_as_spikes(ax):
    plots.mixing(gp.fit_gmle(gp.PoissonCounts([0] * 30 + [40] * 10), method="exact"), ax=ax)
    x, weight = np.array(ax.collections[0].get_segments())[:, 1].T
    assert weight[x < 1].sum() == pytest.approx(0.75, abs=1e-3)


def test_uncertainty_is_flat_over_the_identified_range(example_one, ax):
    plots.uncertainty(example_one, ax=ax)
    curve = labelled(ax, "profile likelihood").get_data()
    np.testing.assert_allclose(np.interp([0.21, 0.26, 0.74, 0.79], *curve), [0, 1, 1, 0], atol=0.03)


@pytest.mark.parametrize("source", ["result", "difference"])
def test_uncertainty_agrees_with_the_table(source, request, ax):
    result = request.getfixturevalue(source)
    plots.uncertainty(result, ax=ax)
    ends = result.table.loc["gmle", ["low", "high"]].astype(float)
    heights = np.interp(ends, *labelled(ax, "profile likelihood").get_data())
    np.testing.assert_allclose(heights, np.exp(-1.92), atol=0.01)
    x, y = labelled(ax, "posterior").get_paths()[0].vertices.T
    assert (
        result.table.loc["posterior", "low"] < x[y.argmax()] < result.table.loc["posterior", "high"]
    )
    assert 0 < labelled(ax, "prior").get_ydata().mean() < 1


@pytest.mark.parametrize("fit", ["gmle", "gmle_em", "posterior"])
def test_cell_frequencies_has_a_bar_for_each_outcome(result, fit, ax):
    plots.cell_frequencies(getattr(result, fit), ax=ax)
    heights = [bar.get_height() for bar in ax.patches]
    assert (heights[0], sum(heights)) == (np.sum(result.sample.trials == 0), len(result.sample))
    assert labelled(ax, f"fitted by {fit}").get_ydata().sum() == pytest.approx(len(result.sample))


def test_response_floor_narrows_and_marks_what_the_data_reject(example_one, ax):
    plots.response_floor(example_one, min_rates=[0.9, 0, 0.45], ax=ax)
    low, high = (line.get_ydata() for line in ax.lines[:2])
    assert low[0] < low[1] < high[1] < high[0]
    assert list(labelled(ax, "rejected by the data").get_xdata()) == [0.9]


def test_prior_sensitivity_shows_each_prior(result, ax):
    table = result.posterior.sensitivity({r"$\flat$": gp.DPPrior(slope=0)}, rng=1)
    plots.prior_sensitivity(table.assign(converged=[True, False]), ax=ax)
    np.testing.assert_allclose(interval_ends(ax), table[["low", "high"]])
    assert row_names(ax) == ["as fitted", r"$\flat$ (not converged)"]


def test_arviz_draws_the_chains_on_the_given_axes(unconverged):
    left, right = Figure().subplots(1, 2)
    plots.trace(unconverged, ax=left)
    np.testing.assert_array_equal(
        [line.get_ydata() for line in left.lines], unconverged.fits["hasty"].draws
    )
    assert len(plots.rank(unconverged, ax=right).lines) == 4


def test_domain_labels_stay_text(by_domain, awkward_labels, ax):
    plots.domains(by_domain, estimators=["gmle"], ax=ax)
    assert {*awkward_labels[:2], r"_low\x1b[2J"} < set(row_names(ax))
    # Were the label with "$" parsed as mathematics, drawing would raise.
    ax.figure.savefig(BytesIO(), format="png")


def test_domains_are_sorted_with_raw_beside_modelled(poll, ax):
    plots.domains(poll, ax=ax)
    table = poll.domain_table.xs("gmle", level="estimator").loc[row_names(ax)]
    assert len(table) == 200
    assert table["estimate"].is_monotonic_decreasing
    np.testing.assert_allclose(interval_ends(ax), table[["low", "high"]])
    np.testing.assert_allclose(ax.lines[1].get_xdata(), table["raw_proportion"])


def test_users_rows_get_looks_of_their_own(own_rows, ax):
    plots.estimates(own_rows, ax=ax)
    assert row_names(ax) == ["broken (failed)", "<b>$mine$</b>", "bare"]
    np.testing.assert_array_equal([line.get_xdata()[0] for line in ax.lines], [np.nan, 0.4, 0.25])
    colours = {to_hex(line.get_color()).upper() for line in ax.lines}
    assert len(colours - set(plots.COLOURS.values())) == 3
    plots.domains(own_rows, ax=ax.figure.add_subplot()).figure.savefig(BytesIO(), format="png")


def test_a_fit_is_found_under_any_name(example_one, ax):
    rows = {"naive": "naive", "mine": lambda sample, rng: gp.fit_gmle(sample)}
    plots.mixing(gp.compare(example_one.sample, estimators=rows), ax=ax)
    assert ax.get_legend().get_texts()[0].get_text().startswith("mine: ")


def test_effects_recover_those_that_made_the_data(poll, ax):
    plots.effects(poll, term="age", ax=ax)
    old = row_names(ax).index("old")
    response, p = (line.get_xdata()[old] - line.get_xdata()[1 - old] for line in ax.lines[:2])
    # Three standard errors of a log ratio of 1,200 to 600, and of a log odds ratio among them.
    assert response == pytest.approx(np.log(2), abs=0.15)
    assert p == pytest.approx(1, abs=0.35)
    overview = plots.effects(poll, ax=Figure().add_subplot())
    assert {"county", "age"} <= set(row_names(overview))
    assert max(overview.texts, key=lambda text: text.xy[0] * (text.xy[1] > 0.5)).get_text() == "old"
    with pytest.raises(ValueError, match="term must be one of"):
        plots.effects(poll, term="sex")


def test_the_ladder_starts_from_manskis_bounds(example_one, ax):
    plots.ladder(example_one, ax=ax)
    ends = interval_ends(ax)
    assert "Manski" in row_names(ax)[0]
    np.testing.assert_allclose(ends[0], [0.25, 0.75], atol=0.04)
    np.testing.assert_allclose(ends, example_one.ladder()[["low", "high"]])


def test_the_tipping_point_is_where_the_closed_form_puts_it(ax):
    # Half answer, half of them yes. A mean of 0.65 needs 0.8 among the rest: odds of 4.
    result = gp.compare(gp.Strata([500], [1000], invited=2000), estimators=["naive"])
    plots.tipping_point(result, 0.65, ax=ax)
    ratios, estimates = labelled(ax, "estimate").get_data()
    np.testing.assert_allclose(estimates, 0.25 + 0.5 * ratios / (1 + ratios))
    assert ax.lines[-1].get_xydata()[0] == pytest.approx([4, 0.65], rel=0.01)
    assert ax.get_xlim()[1] > result.tipping_point(0.65).high


def test_the_map_puts_the_treated_arm_across(ax):
    # The controls are all observed, so only the treated arm's odds ratio can matter.
    arms = gp.Strata([500], [1000], invited=2000), gp.Strata([600], [1000], invited=1000)
    plots.tipping_map(gp.contrast(*arms, estimators=["naive"]), ax=ax)
    above, below, _, no_effect = (each.get_paths()[0].vertices for each in ax.collections)
    np.testing.assert_allclose(np.exp(no_effect[:, 0]), 0.7 / 0.3, rtol=0.03)
    assert below[:, 0].max() < no_effect[0, 0] < above[:, 0].min()
    assert "treated" in ax.get_xlabel()


def test_study_shows_a_metric_under_the_users_own_names(awkward_labels, ax):
    design = Design(awkward_labels[1], paper_designs(1)[0].draw, 0.5)
    estimators = {"naive": lambda s, rng: gp.naive(s), "_low": lambda s, rng: 0.4}
    study = run_study(
        [design], {**estimators, design.name: lambda s, rng: 0.7}, repetitions=3, rng=1
    )
    plots.study(study, metric="bias", ax=ax)
    assert [line.get_xdata()[0] for line in ax.lines[1:3]] == pytest.approx([-0.1, 0.2])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*estimators, design.name]
    ax.figure.savefig(BytesIO(), format="png")
    coverage = plots.study(study, metric="coverage", ax=Figure().add_subplot())
    assert [text.get_text() for text in coverage.get_legend().get_texts()] == ["naive"]
    with pytest.raises(ValueError, match="metric must be one of"):
        plots.study(study, metric="mse")


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"COLOURS"}))
def test_every_plot_refuses_the_wrong_kind_of_input(name):
    with pytest.raises(ValueError, match=r"this plot needs .*; got str"):
        getattr(plots, name)("result.nc")


def test_a_plot_says_what_its_result_lacks(example_one, difference):
    with pytest.raises(ValueError, match="posterior=False"):
        plots.trace(example_one)
    with pytest.raises(ValueError, match="pass by="):
        plots.domains(example_one)
    with pytest.raises(ValueError, match="a fit with terms"):
        plots.effects(example_one)
    with pytest.raises(ValueError, match="a result of contrast"):
        plots.tipping_map(example_one)
    with pytest.raises(ValueError, match=r"result\.treated"):
        plots.shrinkage(difference)
    with pytest.raises(ValueError, match="one matplotlib Axes"):
        plots.estimates(example_one, ax=Figure())


def test_uncertainty_draws_a_domains_own_profile(ax):
    strata = gp.Strata([90, 80, 10, 20], [100] * 4, keys={"g": ["a", "a", "b", "b"]})
    plots.uncertainty(gp.compare(strata, by="g", posterior=False).domains["b"], ax=ax)
    values, height = labelled(ax, "profile likelihood").get_data()
    assert values[np.argmax(height)] == pytest.approx(0.15, abs=0.02)


def test_mixings_share_their_scales_when_one_has_few_atoms():
    strata = gp.datasets.tel_aviv_style().thin(0.2, rng=1)
    result = gp.compare(strata, estimators=["gmle", "gmle_exact"])
    first, second = plots.mixings(result, ax=Figure().subplots(1, 2))
    assert (first.get_xlim(), first.get_ylim()) == (second.get_xlim(), second.get_ylim())
