import numpy as np
import pandas as pd
import pytest

import gmle_ppl as gp
from benchmarks.designs import confounded_arms


def test_confounding_is_removed():
    treated, control = confounded_arms(0.1, 2000, 3.0, np.random.default_rng(1))
    result = gp.contrast(treated, control, rng=1)
    table = result.table
    assert table.loc["collapse", "low"] > 0.15
    assert (table.loc[["gmle", "posterior"], "low"] < 0.1).all()
    assert (table.loc[["gmle", "posterior"], "high"] > 0.1).all()
    assert table.loc["gmle", "high"] - table.loc["gmle", "low"] < sum(
        arm.gmle.confidence_interval().width for arm in result.arms.values()
    )
    assert sum(result.overlap.values()) == pytest.approx(1)


def test_crude_interval_is_newcombes():
    # Newcombe (1998), example (a): 56/70 against 48/80 gives 0.0524 to 0.3339 by method 10.
    row = gp.contrast(gp.Strata([56], [70]), gp.Strata([48], [80]), posterior=False).table.loc[
        "collapse"
    ]
    assert (row["low"], row["high"]) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_arms_that_share_no_stratum_by_position_or_by_label():
    by_position = gp.contrast(
        gp.Strata([2, 1, 0], [3, 2, 0], size=[5, 6, 7]),
        gp.Strata([0, 0, 1], [0, 0, 4], size=[5, 6, 7]),
        posterior=False,
    )
    by_label = gp.contrast(
        gp.Strata([2, 1], [3, 2], size=[5, 6], labels=["a", "b"]),
        gp.Strata([1], [4], size=[7], labels=["c"]),
        posterior=False,
    )
    assert by_position.overlap["both"] == 0
    assert by_label.table.equals(by_position.table)


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (gp.Strata([1], [2], size=[5]), "2 strata and control has 1"),
        (gp.Strata([1, 1], [2, 2]), "only one arm has sizes"),
        (gp.Strata([1, 1], [2, 2], size=[5, 9]), r"index 1: the arms give different sizes"),
    ],
)
def test_arms_with_different_targets_are_refused(control, message):
    with pytest.raises(ValueError, match=message):
        gp.contrast(gp.Strata([1, 1], [2, 2], size=[5, 6]), control)


def test_quitting_smoking_in_nhefs():
    # Logistic standardisation gives -0.004.
    people = gp.datasets.nhefs()
    columns = ["sex", "race", "age"]
    frame = people.groupby(columns).size().reset_index(name="size").eval("invited = size")
    arms = (
        gp.Strata.from_respondents(
            people, outcome="death", strata=columns, frame=frame, where={"qsmk": quit}
        )
        for quit in (1, 0)
    )
    estimates = gp.contrast(*arms, posterior=False).table["estimate"]
    assert estimates["collapse"] == pytest.approx(0.058, abs=0.001)
    assert abs(estimates["gmle"]) < 0.02


def test_files_that_need_different_columns_to_label_their_rows_still_match():
    rows = {"state": ["AL", "NY", "AL"], "age": ["young", "old", "old"], "x": 1, "k": 3}
    table = pd.DataFrame(rows)
    result = gp.contrast(gp.read_strata(table[:2]), gp.read_strata(table), posterior=False)
    assert result.overlap["both"] == pytest.approx(2 / 3)
    assert "listed only in the other arm, so empty here: 1" in result.notes[0]
