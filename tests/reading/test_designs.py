"""Survey designs, the arms of a study, and call-back files."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from gmle_ppl import Strata, read_arms, read_attempts, read_strata
from gmle_ppl.cli import main
from gmle_ppl.reading import tally

PEOPLE = pd.DataFrame(
    {
        "g": list("abbaab"),
        "y": [1, 0, 1, None, 0, 1],
        "wt": [2.5, 1, 3, 4, 0, 5],
        "psu": [1, 2, 1, 1, 2, 2],
        "h": [1, 1, 1, 2, 2, 2],
    }
)
DESIGN = {"outcome": "y", "strata": "g", "weight": "wt", "cluster": "psu", "design_strata": "h"}


def test_weights_give_the_sizes_and_clusters_are_nested():
    strata = read_strata(PEOPLE, **DESIGN)
    survey = strata.survey
    assert (strata.size.tolist(), strata.trials.tolist()) == ([6.5, 9], [1, 3])
    assert survey.stratum.tolist() == [0, 1, 1, -1, -1, 1]
    assert survey.weight[survey.stratum >= 0].tolist() == [2.5, 1, 3, 5]
    assert (survey.cluster.tolist(), survey.sizes_estimated) == ([0, 1, 0, 2, 3, 3], True)
    assert "whose weight is 0: 1." in strata.notes[1]


def test_people_outside_where_stay_in_the_design_and_a_frame_gives_the_order():
    frame = pd.DataFrame({"g": list("cba"), "size": [10, 21, 35]})
    strata = Strata.from_respondents(PEOPLE, **DESIGN, frame=frame, where={"psu": 1})
    assert strata.survey.stratum.tolist() == [2, -1, 1, -1, -1, -1]
    assert (strata.size.tolist(), strata.survey.sizes_estimated) == ([10, 21, 35], False)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("wt", -1, "wt '-1' is no weight"),
        ("wt", np.nan, "wt is missing"),
        ("psu", np.nan, "psu '' is missing"),
        ("h", 3, "the design stratum h = 3 has one cluster"),
    ],
)
def test_a_faulty_design_names_the_row(column, value, message):
    rows = PEOPLE.astype({column: float})
    rows.loc[2, column] = value
    with pytest.raises(ValueError, match=f"position 2: {message}"):
        read_strata(rows, **DESIGN)


def test_a_person_with_no_outcome_needs_no_weight():
    rows = PEOPLE.assign(wt=PEOPLE.wt.where(PEOPLE.y.notna()))
    assert read_strata(rows, **DESIGN).size.tolist() == [2.5, 9]


def test_weights_are_not_passed_over_in_silence_or_taken_for_counts():
    assert "weight='wt'" in read_strata(PEOPLE, outcome="y", strata="g").notes[0]
    many = pd.DataFrame({"g": "a", "y": [0, 1] * 20, "v": np.arange(2000, 2040)})
    for rows in (many, many.assign(v=1.5)):
        with pytest.raises(ValueError, match="weight='v'"):
            read_strata(rows, outcome="y", strata="g", count="v")


@pytest.mark.parametrize("size", [None, "kappa"])
def test_invitees_are_their_strata_s_size(size):
    rows = PEOPLE.assign(got=[1, 1, 0, 0, 1, 1], g=list("abbbab"))
    strata = read_strata(rows, outcome="y", strata="g", responded="got", size=size)
    assert strata.size.tolist() == strata.invited.tolist() == [2, 4]
    assert (strata.from_people, strata.outcome) == (True, "y = 1")


def test_arms_share_their_strata_and_all_the_study_s_people():
    rows = PEOPLE.assign(arm=["drug", "drug", "none", "none", None, "drug"], g=list("abbccb"))
    options = {"treatment": "arm", "outcome": "y", "strata": "g"}
    treated, control = read_arms(rows, **options, treated="Drug")
    assert (treated.successes.tolist(), treated.trials.tolist()) == ([1, 1, 0], [1, 2, 0])
    assert (control.successes.tolist(), control.trials.tolist()) == ([0, 1, 0], [0, 1, 0])
    for arm in (treated, control):
        assert arm.size.tolist() == arm.invited.tolist() == [1, 3, 2]
        assert "People with no arm, who count in neither arm: 1." in arm.notes
    assert (treated.name, control.name) == ("arm = drug", "arm = none")
    with pytest.raises(ValueError, match="Pass treated="):
        read_arms(rows, **options)
    with pytest.raises(ValueError, match="'sham' is a third treatment value"):
        read_arms(rows.fillna({"arm": "sham"}), **options, treated="drug")


def test_call_back_rows_are_repeated_by_their_counts(saved):
    path = saved("calls,said,count\n1,yes,2\n2,no,1\n3,,2\nTotal,,5\n")
    options = {"attempts": "calls", "outcome": "said", "max_attempts": 3}
    sample = read_attempts(path, **options)
    assert sample.attempts.tolist() == [1, 1, 2, 3, 3]
    assert (sample.successes.sum(), sample.trials.sum(), sample.name) == (2, 3, "counts.csv")
    with pytest.raises(ValueError, match="row 4: the outcome is missing, but truncated"):
        read_attempts(path, **options, truncated=True)


REPLICATED = PEOPLE.assign(wt1=[5, 0, 6, None, 0, -1], wt2=[0, 2, 0, None, 0, 11])
WEIGHTED = {"outcome": "y", "strata": "g", "weight": "wt"}


@pytest.mark.parametrize("replicates", ["WT*", ["wt1", "wt2"]])
def test_replicate_weights_are_kept_for_each_person(replicates):
    survey = read_strata(REPLICATED, **WEIGHTED, replicates=replicates, replicate_factor=0.5).survey
    assert survey.replicates[survey.stratum >= 0].tolist() == [[5, 0], [0, 2], [6, 0], [-1, 11]]
    assert (survey.replicates.shape, survey.replicate_factor) == ((6, 2), 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicate_factor": None}, r"1/R .*Fay.*4/R .*\(R-1\)/R .*paired"),
        ({"replicate_factor": -1}, "positive replicate_factor"),
        ({"replicates": None}, "replicate_factor= needs replicates="),
        ({"replicates": "brr_*"}, r"no column 'brr_\*'"),
        ({"replicates": "wt1"}, "two columns or more"),
        ({"replicates": ["wt1", "g"]}, "g is 'a', which is not a number"),
        ({"replicates": ["y", "psu"]}, "multipliers"),
        ({"weight": None}, "needs weight="),
        ({"cluster": "psu"}, "cluster= is not needed"),
    ],
)
def test_faulty_replicates(options, message):
    with pytest.raises(ValueError, match=message):
        read_strata(REPLICATED, **WEIGHTED | {"replicates": "wt*", "replicate_factor": 1} | options)


def test_the_command_takes_a_pattern_and_a_fraction(tmp_path, monkeypatch):
    REPLICATED.to_csv(path := tmp_path / "people.csv", index=False)
    command = f"compare {path} --outcome y --strata g --weight wt --estimators naive".split()
    command += ["--replicates", "wt*", "--replicate-factor"]
    monkeypatch.setattr(tally, "Strata", made := Mock(wraps=Strata))
    assert "as in 0.05 or 4/80" in CliRunner().invoke(main, [*command, "1/0"]).output
    assert CliRunner().invoke(main, [*command, "1/2"], catch_exceptions=False).exit_code == 0
    survey = made.call_args.kwargs["survey"]
    assert (survey.replicates.shape, survey.replicate_factor) == ((6, 2), 0.5)
