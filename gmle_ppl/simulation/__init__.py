"""Simulation studies: designs, estimators, the runner and the paper's tables."""

from gmle_ppl.comparison.registry import ESTIMATORS
from gmle_ppl.simulation.designs import Design, paper_designs
from gmle_ppl.simulation.study import run_study
from gmle_ppl.simulation.tables import reproduce

__all__ = ["ESTIMATORS", "Design", "paper_designs", "reproduce", "run_study"]
