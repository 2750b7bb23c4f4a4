"""The arrays that the kernel reads and writes.

Related columns share one matrix, since every array passed between functions adds to the time to
compile. A field that exists for both links takes two rows: ``FIELD + RATE`` and ``FIELD + P``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray

RATE, P = 0, 1

HYPERS = 6
CONCENTRATION, RATE_CENTRE, RATE_SPREAD, P_CENTRE, P_SPREAD, SLOPE = range(HYPERS)
COUPLING = HYPERS
SPREADS = COUPLING + 1
"""A position holds the hyperparameters; with terms, the coupling, the spreads and the effects;
and then the sticks, the atoms' rate scores and their p scores."""

# A table has a column for each cell. In each link its likelihood at an atom is
# exp(EVENTS * t - CHANCES * A(t)), where t = max(atom + SHIFT, FLOOR), and A is exp for a Poisson
# rate and softplus otherwise. FACTOR and FLOOR_ODDS are exponentials, and SCORE is the derivative
# in SHIFT of one unit's log-likelihood.
EVENTS, CHANCES, SHIFT, FACTOR, SCORE = range(0, 10, 2)
FLOOR, FLOOR_ODDS, LOG_CHANCES = range(10, 13)  # of the rate only
# Row ODDS + h over TOTAL is a unit's chance of being in component h. Its likelihood is
# exp(PEAK) * TOTAL.
COUNT, PEAK, TOTAL, ODDS = range(13, 17)
NO_FLOOR = -1e300
LANES = 8
"""Cells in a vector of the processor. Tables are padded and aligned to it, with counts of 0."""

# The atoms have a column for each component. Breaking a stick leaves exp(-DECAY) of what remained.
# UNITS and ATOM_SCORE are sums over the units in the component, drawn or expected.
LINK, ATOM_ODDS, ATOM_SCORE = range(0, 6, 2)
LOG_WEIGHT, DECAY, UNITS, ATOM_FIELDS = range(6, 10)

# The members list the units that each component has from each cell.
CELL, COMPONENT, SIZE, EARLIER, MEMBER_FIELDS = range(5)

# Under the prior, each hyperparameter and each term's log spread is normal.
MEAN, SD = range(2)


class Terms(NamedTuple):
    """A design. A cell's shift in a link sums those of level 0 and of its column of `codes`.

    Entry i adds ``loading[i]`` times effect ``places[i, 2]`` to level ``places[i, 1]`` of link
    ``places[i, 0]``. `levels` is scratch, by link and level.
    """

    codes: NDArray[np.uint32]
    places: NDArray[np.uint32]
    loading: FloatArray
    levels: FloatArray


class Priors(NamedTuple):
    """What maps a position to G and to the effects.

    Attributes
    ----------
    normal
        MEAN and SD of each entry of a position that comes before the effects.
    spread_of
        The place of each effect's spread in a position.
    information
        Roughly, the data's precision for each effect. The kernel holds an effect in units of
        ``(information + spread**-2) ** -0.5``, so that a spread moves freely whether the data say
        much or little about its effects.
    ceiling
        The logarithm of the largest concentration.
    """

    normal: FloatArray
    spread_of: IntArray
    information: FloatArray
    ceiling: float


class Form(NamedTuple):
    """Which likelihood a table has.

    Attributes
    ----------
    plain
        Whether no cell has a shift or a floor.
    seen
        No cell from this one on has observations.
    truncated
        Whether there is a last cell for the people who cannot be seen.
    negligible
        The log weight below which a component is very unlikely to have a unit.
    """

    poisson: bool
    plain: bool
    seen: int
    truncated: bool
    negligible: float


class Workspace(NamedTuple):
    """One chain's arrays.

    `nodes` is a table that stands in for the empty cells in gradients, if it has any columns.
    `values` follows a position as far as the sticks: it has the hyperparameters on the normal
    scale, the coupling, the spreads and the effects.
    """

    table: FloatArray
    nodes: FloatArray
    atoms: FloatArray
    values: FloatArray
    members: IntArray
