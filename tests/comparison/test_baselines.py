import numpy as np
import pytest
from scipy import stats

import gmle_ppl as gp


def test_collapse_has_wilsons_interval():
    result = gp.collapse(gp.Strata([3, 0, 9], [10, 0, 20]), confidence_level=0.9)
    expected = stats.binomtest(12, 30).proportion_ci(0.9, method="wilson")
    assert (result.estimate, result.low, result.high) == pytest.approx((0.4, *expected))


def test_naive_interval_is_the_usual_one_in_large_samples(poisson_strata):
    seen = poisson_strata.trials > 0
    ratios = poisson_strata.successes[seen] / poisson_strata.trials[seen]
    result = gp.naive(poisson_strata)
    assert result.estimate == pytest.approx(ratios.mean())
    assert result.width == pytest.approx(2 * 1.96 * stats.sem(ratios), rel=0.01)


def test_naive_weights_by_size():
    assert gp.naive(gp.Strata([1, 0, 0], [1, 1, 0], size=[3, 1, 9])).estimate == 0.75


def test_tel_aviv_style_matches_section_6():
    strata = gp.datasets.tel_aviv_style()
    assert "synthetic" in strata.name
    assert (len(strata), strata.trials.sum(), strata.empty_share) == (156, 1256, 0)
    assert round(gp.naive(strata).estimate, 3) == 0.434
    assert round(gp.collapse(strata).estimate, 3) == 0.488
    empty = [np.sum((1 - rate) ** strata.trials) for rate in (0.1, 0.2, 0.25)]
    assert empty == pytest.approx([70, 40, 30], abs=4)
