"""The model's free variables, and the G and effects that follow from them.

A position is one vector of the free variables, in the order of `variable_sizes`. Under the prior
the sticks are logarithms of standard exponentials, and everything else is standard normal.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.problem import Problem

DIMENSIONS = {
    "hyper_z": "hyperparameter",
    "coupling_z": "coupling_term",
    "spread_z": "term",
    "effect_z": "coefficient",
    "log_stick": "stick",
    "rate_z": "component",
    "p_z": "component",
}


class Mixtures(NamedTuple):
    """Draws of G and of the regression, whatever their prior. Each has one more, last, axis."""

    weight: FloatArray
    rate_link: FloatArray
    p_link: FloatArray
    effect: FloatArray
    coupling: FloatArray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the draws."""
        return self.weight.shape[:-1]

    def select(self, draws: Any) -> "Mixtures":
        """Index the draws."""
        return Mixtures(*(values[draws] for values in self))

    def thin(self, most: float) -> "Mixtures":
        """Keep evenly spaced draws of each chain: about `most` in all, and one a chain at least."""
        return self.select(np.s_[:, :: spacing(self.shape, most)])

    def pooled(self) -> "Mixtures":
        """Put the chains end to end."""
        return Mixtures(*(np.concatenate(values) for values in self))


def spacing(shape: tuple[int, ...], most: float) -> int:
    """Return the step that leaves about `most` of so many chains and draws."""
    return int(-(-np.prod(shape) // max(int(most), 1)))


def variable_sizes(problem: Problem, components: int) -> dict[str, int]:
    """Return the length of each free variable that exists, in order."""
    layout = problem.layout
    regression = (1, len(layout.terms), layout.term_of.size) if layout.terms else (0, 0, 0)
    sizes = (at.HYPERS, *regression, components - 1, components, components)
    return {name: size for name, size in zip(DIMENSIONS, sizes, strict=True) if size}


def count_components(problem: Problem, positions: FloatArray) -> int:
    """Return the number of components that `positions` describe."""
    return (positions.shape[-1] - sum(variable_sizes(problem, 0).values())) // 3


def split_variables(problem: Problem, positions: FloatArray) -> dict[str, FloatArray]:
    """Return views of the free variables, along the last axis of `positions`."""
    sizes = variable_sizes(problem, count_components(problem, positions))
    parts = np.split(positions, np.cumsum(list(sizes.values()))[:-1], axis=-1)
    return dict(zip(sizes, parts, strict=True))


def join_variables(variables: Mapping[Any, Any]) -> FloatArray:
    """Invert `split_variables`."""
    parts = [np.asarray(variables[name]) for name in DIMENSIONS if name in variables]
    return np.concatenate(parts, axis=-1, dtype=float)


def draw_prior(
    problem: Problem, components: int, draws: int, rng: np.random.Generator
) -> FloatArray:
    """Return independent positions from the prior, one a row."""
    positions = rng.standard_normal((draws, sum(variable_sizes(problem, components).values())))
    sticks = split_variables(problem, positions)["log_stick"]
    sticks[:] = np.log(rng.standard_exponential(sticks.shape))
    return positions


def log_priors(variables: Mapping[Any, Any]) -> dict[str, FloatArray]:
    """Return the log prior density of every entry of the free variables."""
    found = {name: np.asarray(values, dtype=float) for name, values in variables.items()}
    return {
        name: x - np.exp(x) if name == "log_stick" else -(x**2 + np.log(2 * np.pi)) / 2
        for name, x in found.items()
    }


def normal_forms(problem: Problem, positions: FloatArray) -> FloatArray:
    """Return the hyperparameters, the coupling and the spreads, as logarithms if positive."""
    mean, sd = problem.priors.normal
    forms = mean + sd * positions[..., : mean.size]
    forms[..., at.CONCENTRATION] = forms[..., at.CONCENTRATION].clip(max=problem.priors.ceiling)
    return forms


def spreads(problem: Problem, positions: FloatArray) -> FloatArray:
    """Return the spread of each effect."""
    return np.exp(normal_forms(problem, positions)[..., problem.priors.spread_of])


def mixtures_at(problem: Problem, positions: FloatArray) -> Mixtures:
    """Return G and the regression at each position."""
    free, forms = split_variables(problem, positions), normal_forms(problem, positions)
    hyper = np.moveaxis(forms, -1, 0)[..., None]
    decay = np.exp(free["log_stick"] - hyper[at.CONCENTRATION])
    weight = np.ones_like(free["p_z"])
    weight[..., :-1] = -np.expm1(-decay)
    weight[..., 1:] *= np.exp(-decay.cumsum(axis=-1))
    z, e = free["rate_z"], free["p_z"]
    return Mixtures(
        weight,
        hyper[at.RATE_CENTRE] + np.exp(hyper[at.RATE_SPREAD]) * z,
        hyper[at.P_CENTRE] + hyper[at.SLOPE] * z + np.exp(hyper[at.P_SPREAD]) * e,
        free.get("effect_z", 0) * spreads(problem, positions),
        hyper[at.COUPLING] if "coupling_z" in free else np.zeros_like(hyper[0]),
    )
