"""`mrp` against lme4's glmer. lme4/glmer.R made the figures, with R 4.5.3 and lme4 2.0.6."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmle_ppl as gp
from gmle_ppl.baselines.mrp import fit_mrp

FOLDER = Path(__file__).with_name("lme4")
GLMER = pd.read_csv(FOLDER / "glmer.csv", index_col=0)
# lme4 finds a correlation of -0.63, 0.42 and -0.99 within a group's effects here. Ours have none.
CORRELATED = [
    "z + (z|state)",
    "z + I(z^2) + age + (sex|state) + (0 + z|region)",
    "z * age + (1|state) + (z|region)",
]


def distance_from_glmer(formula):
    """The root mean square over states."""
    poll = pd.read_csv(FOLDER / "poll.csv")
    strata = gp.Strata(poll.pop("successes"), poll.pop("trials"), size=poll.pop("size"), keys=poll)
    fit = fit_mrp(strata.specify(covariates=formula))
    states = strata.target.replace(domains=GLMER.index.get_indexer(poll["state"]))
    return np.sqrt(np.mean((fit.estimates(states, 1.0) - GLMER[formula]) ** 2))


@pytest.mark.parametrize("formula", GLMER.columns.drop(CORRELATED))
def test_mrp_agrees_with_glmer_in_each_state(formula):
    assert distance_from_glmer(formula) < 0.01


@pytest.mark.parametrize("formula", CORRELATED)
def test_leaving_out_a_correlation_moves_states_a_little(formula):
    assert distance_from_glmer(formula) < 0.02
