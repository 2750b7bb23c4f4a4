"""A totals row never becomes a stratum unannounced."""

from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gmle_ppl import read_strata

BODY = "town,x,k\na,1,4\nb,2,5\nc,0,3\n"


@pytest.mark.parametrize(
    "text",
    [
        BODY + "Total,3,12\n",
        BODY + "\nGRAND TOTAL:,,12\n",
        BODY + "All towns,3,12\n",
        BODY + ",3,12\n",
        "town,x,k,size\na,1,4,20\nb,2,5,30\nc,0,3,40\n,3,12,30\n",
        "town,x,k\nTotal,3,12\na,1,4\nb,2,5\nc,0,3\n",
        "town,x,k\na,1,4\nb,2,5\nSubtotal,3,9\nc,0,3\nSubtotal,0,3\nTotal,3,12\n",
        "x,k\n1,4\n2,5\n0,3\nTotal,12\n",
        "x,k,count\n1,4,1\n2,5,1\n0,3,1\nTotal,,3\n",
    ],
)
def test_a_sure_total_is_left_out_with_a_note(saved, text):
    strata = read_strata(saved(text))
    assert strata.trials.tolist() == [4, 5, 3]
    assert strata.notes[0].startswith("Left out as totals")


@pytest.mark.parametrize(
    "text", [BODY + "Nation,3,12\n", BODY + "Total,3,13\n", "x,k\n1,4\n2,5\n0,3\n3,12\n"]
)
def test_a_doubtful_total_needs_a_decision(saved, text):
    path = saved(text)
    with pytest.raises(ValueError, match=r"row 5: .*totals='drop'"):
        read_strata(path)
    assert len(read_strata(path, totals="drop")) == 3
    assert len(read_strata(path, totals="keep")) == 4


def test_names_that_resemble_totals_are_strata(saved):
    assert len(read_strata(saved(BODY + "All Saints,1,1\nTotalan,1,1\n"))) == 5


def test_totals_are_left_out_of_people_and_of_their_frame(saved):
    rows = saved("town,y\na,1\na,1\nb,0\nTotal,2\n")
    frame = saved("town,size\na,10\nb,20\nc,5\n,35\n", "frame.csv")
    strata = read_strata(rows, outcome="y", strata="town", frame=frame)
    assert strata.trials.tolist() == [2, 1, 0]


def test_a_person_without_a_key_is_not_taken_for_a_total():
    rows = pd.DataFrame({"town": ["a", "b", None], "y": [1, 0, 1]})
    assert read_strata(rows, outcome="y", strata="town").trials.sum() == 3


NESTED = "area,size\nUnited States,1300\nNorth,777\na,333\nb,444\nSouth,523\nc,223\nd,300\n"


@pytest.mark.parametrize("sampled", ["a", "abcd"])
def test_nested_subtotals_in_a_frame_are_refused_and_the_advice_works(saved, sampled):
    rows = pd.DataFrame({"area": list(sampled), "y": 1})
    options = {"outcome": "y", "strata": "area", "frame": saved(NESTED)}
    with pytest.raises(ValueError, match=r"row 2: .*one of 3 totals.*totals='drop'"):
        read_strata(rows, **options)
    assert read_strata(rows, **options, totals="drop").size.tolist() == [333, 444, 223, 300]


@pytest.mark.parametrize("totals", [None, "drop"])
def test_totals_in_no_order_are_refused_and_never_dropped_by_a_guess(saved, totals):
    frame = pd.read_csv(saved(NESTED)).sort_values("size")
    rows = pd.DataFrame({"area": list("abcd"), "y": 1})
    counts = frame.assign(x=frame["size"], k=2 * frame["size"])
    with pytest.raises(ValueError, match="Remove every total"):
        read_strata(rows, outcome="y", strata="area", frame=frame, totals=totals)
    with pytest.raises(ValueError, match="Remove every total"):
        read_strata(counts, totals=totals)


def test_a_level_that_holds_respondents_is_no_total():
    frame = pd.DataFrame(
        {"g": [*"aaabbb"], "age": [1, 2, 3] * 2, "size": [20, 30, 50, 40, 60, 100]}
    )
    rows = pd.DataFrame({"g": "a", "age": [1, 3], "y": 1})
    assert read_strata(rows, outcome="y", strata=["g", "age"], frame=frame).size.sum() == 300


@pytest.mark.parametrize("seed", range(20))
def test_sparse_counts_and_frames_of_mostly_unsampled_areas_are_read_whole(seed):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(rng.integers([2, 3, 4, 5, 40], size=(400, 5)), columns=list("abcde"))
    people["y"] = rng.random(400) < 0.01
    counts = people.groupby(list("abcde")).y.agg(x="sum", k="size").reset_index()
    assert read_strata(counts).trials.sum() == 400
    frame = pd.DataFrame({"e": range(300), "size": rng.lognormal(8, 1, 300).round()})
    assert len(read_strata(people, outcome="y", strata="e", frame=frame)) == 300


@pytest.mark.parametrize(("sampled", "areas"), [(3, 5), (6, 10)])
def test_a_large_area_with_no_respondent_is_no_total(sampled, areas):
    rng, rows = np.random.default_rng(0), pd.DataFrame({"area": range(sampled), "y": 1})
    for sizes in rng.lognormal(9, 1.3, (40, areas)).round():
        frame = pd.DataFrame({"area": range(areas), "size": sizes})
        strata = read_strata(rows, outcome="y", strata="area", frame=frame)
        assert strata.size.tolist() == sizes.tolist()


def test_an_area_within_one_per_cent_of_all_the_others_is_not_dropped():
    sizes = np.outer([3011, 5023, 8070], [21, 34, 47]).ravel()
    frame = pd.DataFrame({"area": [*"aaabbbccc"], "age": [1, 2, 3] * 3, "size": sizes + 1})
    rows = pd.DataFrame({"area": ["a", "a", "b"], "age": [1, 2, 3], "y": 1})
    assert len(read_strata(rows, outcome="y", strata=["area", "age"], frame=frame)) == 9


@pytest.mark.parametrize("parts", [[*range(900, 1000, 10)], [150, 160, 170]])
def test_a_total_whose_parts_were_cut_is_refused_and_the_advice_works(parts):
    frame = pd.DataFrame({"age": range(len(parts) + 1), "size": [12_345, *parts]})
    rows = pd.DataFrame({"age": [1, 2], "y": 1})
    options = {"outcome": "y", "strata": "age", "frame": frame}
    with pytest.raises(ValueError, match=r"age = 0 holds .* but no respondent"):
        read_strata(rows, **options)
    assert read_strata(rows, **options, totals="drop").size.tolist() == parts


def test_subtotals_are_refused_when_rounded_or_in_no_order_and_without_a_grand_total(saved):
    rows, frame = pd.DataFrame({"area": list("abc"), "y": 1}), pd.read_csv(saved(NESTED))
    rounded = frame.assign(size=frame["size"] + [1, -1, 0, 0, 1, 0, 0])
    for table in (rounded, frame[1:].sort_values("size")):
        with pytest.raises(ValueError, match="total"):
            read_strata(rows, outcome="y", strata="area", frame=table)


def with_totals(clean, keys, label, layout):
    """Add a sum over each subset of the keys, or over their nested tails, or a grand total."""
    kept = {
        "cube": [c for n in range(len(keys)) for c in combinations(keys, n)],
        "nested": [keys[:n] for n in range(len(keys))],
        "one key": [keys[:-1]],
        "grand": [[]],
    }[layout]
    sums = (
        clean.assign(**dict.fromkeys(set(keys) - set(by), label)).groupby(keys).sum().reset_index()
        for by in kept
    )
    return pd.concat([clean, *sums])


@settings(max_examples=150)
@given(
    shape=st.lists(st.integers(3, 5), min_size=1, max_size=3),
    label=st.sampled_from(["All", "Total", "Yhteensä", "0", "999", ""]),
    layout=st.sampled_from(["cube", "nested", "one key", "grand"]),
    most=st.sampled_from([4, 30, 3000]),
    as_frame=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_a_table_is_read_whole_and_added_totals_change_nothing_or_are_refused(
    shape, label, layout, most, as_frame, seed
):
    rng, keys = np.random.default_rng(seed), list("abc")[: len(shape)]
    index = pd.MultiIndex.from_product([list("pqrst")[:levels] for levels in shape], names=keys)
    trials = rng.integers(1, most, len(index))
    clean = pd.DataFrame({"x": rng.binomial(trials, 0.4), "k": trials}, index).reset_index()
    # A row that happens to be the sum of all the others is the one case that cannot be told.
    assume(2 * trials.max() != trials.sum())

    def read(table, **options):
        if as_frame:
            options |= {"outcome": "y", "frame": table.drop(columns="x"), "size": "k"}
        strata = read_strata(clean[keys].assign(y=1) if as_frame else table, strata=keys, **options)
        return sorted(zip(strata.labels, strata.size if as_frame else strata.trials, strict=True))

    expected = sorted(zip(map(" / ".join, index), trials, strict=True))
    assert read(clean) == expected
    table = with_totals(clean, keys, label, layout).sample(frac=1, random_state=seed)
    try:
        result = read(table)
    except ValueError:
        result = read(table, totals="drop")
    assert result == expected


@given(
    groups=st.lists(
        st.lists(st.integers(50, 5000), min_size=2, max_size=5), min_size=2, max_size=6
    ),
    above=st.booleans(),
    grand=st.booleans(),
)
def test_subtotals_under_ordinary_names_are_refused_and_the_advice_works(groups, above, grand):
    sizes = [n for group in groups for n in [sum(group), *group]]
    sizes = ([sum(map(sum, groups))] * grand + sizes)[:: 1 if above else -1]
    table = pd.DataFrame({"area": [f"area {n}" for n in range(len(sizes))], "x": 0, "k": sizes})
    with pytest.raises(ValueError, match="totals='drop'"):
        read_strata(table)
    assert sorted(read_strata(table, totals="drop").trials) == sorted(chain(*groups))


@pytest.mark.parametrize(
    "text", [NESTED.replace("1300", "1391"), NESTED.replace("United States,1300\n", "")]
)
def test_an_area_that_is_in_no_region_does_not_hide_the_subtotals(saved, text):
    rows = pd.DataFrame({"area": ["a"], "y": 1})
    options = {"outcome": "y", "strata": "area", "frame": saved(text + "Capital,91\n")}
    with pytest.raises(ValueError, match="totals='drop'"):
        read_strata(rows, **options)
    assert read_strata(rows, **options, totals="drop").size.tolist() == [333, 444, 223, 300, 91]


def test_the_weighted_total_of_a_frequency_table_is_refused(saved):
    with pytest.raises(ValueError, match="row 5: this row is the sum"):
        read_strata(saved("x,k,count\n1,4,2\n2,5,3\n0,3,4\n8,35,9\n"))


@pytest.mark.parametrize("label", ["All", "Total"])
def test_a_total_that_is_asked_for_keeps_its_empty_strata(label):
    table = pd.DataFrame({"sex": label, "town": [*"abcd"], "x": [1, 0, 2, 0], "k": [4, 0, 9, 2]})
    assert read_strata(table, where={"sex": label}).trials.tolist() == [4, 0, 9, 2]


def test_an_ordinary_level_called_all_loses_no_row_that_adds_up_by_chance():
    table = pd.DataFrame({"town": [*"aabbcc"], "days": ["Some", "All"] * 3, "x": 0})
    assert len(read_strata(table.assign(k=[2, 2, 5, 1, 0, 0]))) == 6
