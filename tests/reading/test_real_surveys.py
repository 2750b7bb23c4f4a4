"""Published surveys, each in one call. The figures are those in the data's own README."""

import os
from pathlib import Path

import pandas as pd
import pytest

from gmle_ppl import read_strata

FOLDER = os.environ.get("GMLE_PPL_REFERENCE_DATA", "")
pytestmark = pytest.mark.skipif(not FOLDER, reason="GMLE_PPL_REFERENCE_DATA is not set")


def test_election88_from_its_two_files():
    strata = read_strata(
        Path(FOLDER, "election88_polls.csv"),
        outcome="bush",
        strata=["state", "age", "edu", "female", "black"],
        frame=Path(FOLDER, "election88_frame.csv"),
        size="N",
    )
    black = strata.keys["black"] == 1
    assert len(strata) == 3264 - 16
    assert strata.trials[black].sum() == 891
    assert strata.successes[black].sum() / 891 == pytest.approx(0.215, abs=5e-4)


def test_canvass_keeps_the_invitees_of_unknown_age():
    strata = read_strata(
        Path(FOLDER, "canvass_2001.csv"),
        outcome="voted01",
        success="Voted",
        responded="reached",
        strata=["city", "turf", "age"],
        where={"arm": "Treatment"},
    )
    assert (strata.invited.sum(), strata.trials.sum()) == (8721, 1580)
    assert strata.invited[strata.keys["age"] == "(missing)"].sum() == 1161
    assert strata.successes.sum() / 1580 == pytest.approx(0.4108, abs=5e-5)


def test_thornton_keeps_the_people_without_a_village():
    path = Path(FOLDER, "thornton_hiv.csv")
    strata = read_strata(path, outcome="hiv", responded="got", strata="village", missing=["-1"])
    assert len(strata) == 121 + 1
    assert strata.invited[strata.labels == "(missing)"].tolist() == [4]
    assert strata.invited.sum() == len(path.read_text().splitlines()) - 1


def test_cces_cells_with_their_sizes():
    strata = read_strata(Path(FOLDER, "cces18_cells.csv"), size="N")
    assert strata.covariates == ("state", "eth", "male", "age", "educ")
    assert strata.size[strata.trials == 0].sum() / strata.size.sum() == pytest.approx(
        0.34, abs=0.01
    )


def test_a_census_table_loses_its_coded_totals():
    rows = pd.DataFrame({"sex": [1, 2], "age": [30, 85], "y": [1, 0]})
    options = {"frame": Path(FOLDER, "census_nj_agesex.csv"), "size": "POPEST2019_CIV"}
    for keys, cells in [(["sex", "age"], 172), (["age"], 86), (["sex"], 2)]:
        strata = read_strata(rows, outcome="y", strata=keys, **options)
        assert (len(strata), strata.size.sum()) == (cells, 8_872_796)


def test_nhanes_weights_give_r_s_estimate_and_are_no_counts():
    path, options = Path(FOLDER, "nhanes2.csv"), {"outcome": "highbp", "strata": ["region", "race"]}
    design = {"weight": "finalwgt", "cluster": "psuid", "design_strata": "stratid"}
    survey = read_strata(path, **options, **design).survey
    assert survey.weight @ survey.outcome / survey.weight.sum() == pytest.approx(0.36874, abs=1e-5)
    assert (survey.design_stratum.max() + 1, survey.cluster.max() + 1) == (31, 62)
    with pytest.raises(ValueError, match="weight='finalwgt'"):
        read_strata(path, **options, count="finalwgt")


def test_a_census_table_cut_to_adults_does_not_keep_its_total_of_all_ages():
    frame = pd.read_csv(Path(FOLDER, "census_nj_agesex.csv")).query("AGE >= 18")
    rows = pd.DataFrame({"sex": [1, 2], "age": [30, 85], "y": [1, 0]})
    for keys in (["sex", "age"], ["age"], ["sex"]):
        options = {"outcome": "y", "strata": keys, "frame": frame, "size": "POPEST2019_CIV"}
        with pytest.raises(ValueError, match="AGE = 999 holds 56%"):
            read_strata(rows, **options)
        assert read_strata(rows, **options, totals="drop").size.sum() == 6_934_230


def test_the_replicate_weights_of_recs_give_r_s_standard_error():
    path, options = Path(FOLDER, "outcomes", "rep_recs2015_fay.csv"), {"replicates": "BRRWT*"}
    options |= {"outcome": "ac", "strata": "division", "weight": "NWEIGHT"}
    survey = read_strata(path, **options, replicate_factor=4 / 96).survey
    estimate = survey.outcome @ survey.weight / survey.weight.sum()
    deviations = survey.outcome @ survey.replicates / survey.replicates.sum(axis=0) - estimate
    assert (survey.replicate_factor * deviations @ deviations) ** 0.5 == pytest.approx(0.02980645)
