"""The arrays that the kernel reads and writes.

Related columns share one matrix, since every array passed between functions adds to the time to
compile. A field that exists for both links takes two rows: ``FIELD + RATE`` and ``FIELD + P``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray

RATE, P = 0, 1
BINOMIAL, POISSON, NORMAL = range(3)
"""The families. Their cumulant functions A(t) are softplus, exp and t^2 / 2."""

HYPERS = 6
CONCENTRATION, RATE_CENTRE, P_CENTRE, RATE_SPREAD, P_SPREAD, SLOPE = range(HYPERS)
"""A position holds these, the sticks, the atoms' rate scores and their p scores, and then each
link's spreads and effects."""
MEAN, SD = range(2)  # of a normal prior

# A table has a column for each cell. In each link its likelihood at an atom is
# exp(TOTAL * t - EXPOSURE * A(t)), where t = max(atom + OFFSET, FLOOR). Only the rate has a floor.
# FACTOR and FLOOR_ODDS are the exponentials of OFFSET and FLOOR. Row ODDS + h over MASS is a unit's
# chance of being in component h, and its likelihood is exp(PEAK) * MASS. PICK is scratch.
TOTAL, EXPOSURE, OFFSET, FACTOR = range(0, 8, 2)
FLOOR, FLOOR_ODDS, COUNT, PEAK, MASS, PICK, ODDS = range(8, 15)
NO_FLOOR = -1e300
FURTHEST_LINK = 340.0
"""The exponentials of two such links can be multiplied without overflow."""
LANES = 8
"""Cells in a vector of the processor. Tables are padded and aligned to it, with counts of 0."""

# The atoms have a column for each component. Breaking a stick leaves exp(-DECAY) of what remained.
# UNITS and ATOM_SCORE are sums over the units in the component, drawn or expected.
LINK, ATOM_ODDS, ATOM_SCORE = range(0, 6, 2)
LOG_WEIGHT, DECAY, UNITS, ATOM_FIELDS = range(6, 10)

# A member is the set of a cell's units that are allocated to one component.
CELL, COMPONENT, SIZE, EARLIER, MEMBER_FIELDS = range(5)
# Given the allocations, one link's likelihood has a column for each member.
GIVEN_TOTAL, GIVEN_EXPOSURE, GIVEN_FLOOR, GIVEN_ATOM, GIVEN_LINK, GIVEN_SCORE, GIVEN = range(7)

# The effects of a link have a column each. A tail is 1 / degrees of freedom, and 0 is normal.
# The sampler moves an effect in units of (INFORMATION + spread^-2)^-0.5, so that a spread moves
# freely whether the data say much or little about its effects.
INFORMATION, TAIL, EFFECT, EFFECT_SCORE, EFFECT_FIELDS = range(5)

# The dynamics of a Hamiltonian move have a column for each number that it moves.
CURVATURE, SCALE, START, PROPOSAL, MOMENTUM, VELOCITY, GRADIENT, DYNAMICS = range(8)


class Terms(NamedTuple):
    """One link's regression. A cell's offset sums those of level 0 and of its column of `codes`.

    Entry i adds ``loading[i]`` times effect ``places[i, 1]`` to level ``places[i, 0]``. `prior`
    has the normal priors of G's centre in this link and of the terms' log spreads. `levels` is
    scratch.
    """

    codes: NDArray[np.uint32]
    places: NDArray[np.uint32]
    loading: FloatArray
    prior: FloatArray
    term_of: IntArray
    effects: FloatArray
    levels: FloatArray


class Form(NamedTuple):
    """The prior on G, and which likelihood a table has.

    Attributes
    ----------
    prior
        MEAN and SD of each hyperparameter, or of its logarithm.
    ceiling
        The logarithm of the largest concentration.
    floored, plain
        Whether any cell has a floor, and whether none has an offset or a floor.
    seen
        No cell from this one on has an outcome.
    truncated
        Whether there is a last cell for the people who cannot be seen.
    negligible
        The log weight below which a component is very unlikely to have a unit.
    """

    prior: FloatArray
    ceiling: float
    families: tuple[int, int]
    floored: bool
    plain: bool
    seen: int
    truncated: bool
    negligible: float


class Pools(NamedTuple):
    """A shorter `table` that stands in for the cells in the forces on G, if it has any columns.

    Cells share a pool if they have the same `kind`, and if in each link their offsets, from their
    `origin`, round to the same multiple of 1 / `fineness`. `slots` is a hash table of the pools.
    """

    table: FloatArray
    kind: IntArray
    origin: FloatArray
    fineness: FloatArray
    slots: IntArray


class Workspace(NamedTuple):
    """One chain's arrays. `hypers` are on the scale of their normal priors."""

    table: FloatArray
    atoms: FloatArray
    hypers: FloatArray
    members: IntArray
    given: FloatArray


class Motion(NamedTuple):
    """The tuning of one Hamiltonian move.

    `whitening` is symmetric, and undoes the correlation of as many leading entries as it has rows.
    `step` holds the latest step of tuning, and their running mean, which is used after it.
    """

    dynamics: FloatArray
    whitening: FloatArray
    step: FloatArray
    leaps: int
