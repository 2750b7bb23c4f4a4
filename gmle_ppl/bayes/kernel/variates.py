"""Random variates from uniforms. NumPy's own would add seconds to the time to compile."""

from math import cos, exp, floor, log, log1p, pi, sqrt

from numpy.random import Generator

from gmle_ppl.bayes.kernel.compiling import compiled

_MOST_BY_INVERSION = 30


@compiled
def exponential(rng: Generator) -> float:
    """A standard exponential."""
    return -log(1 - rng.random())


@compiled
def normal(rng: Generator) -> float:
    """A standard normal, by Box and Muller's method."""
    return sqrt(2 * exponential(rng)) * cos(2 * pi * rng.random())


@compiled
def gamma(shape: float, rng: Generator) -> float:
    """A standard gamma with a shape of at least 1, by Marsaglia and Tsang's method."""
    d = shape - 1 / 3
    while True:
        z = normal(rng)
        t = z / sqrt(9 * d)
        excess = t * (3 + t * (3 + t))
        if t > -1 and -exponential(rng) < z * z / 2 + d * (log1p(excess) - excess):
            return d * (1 + excess)


@compiled
def binomial(trials: float, chance: float, rng: Generator) -> float:
    """A binomial. Beta order statistics narrow a large one down until it can be inverted."""
    below = 0.0
    while trials * chance * (1 - chance) > _MOST_BY_INVERSION:
        rank = float(floor(trials * chance))
        left = gamma(rank, rng)
        cut = left / (left + gamma(trials + 1 - rank, rng))
        if cut <= chance:
            below, trials, chance = below + rank, trials - rank, (chance - cut) / (1 - cut)
        else:
            trials, chance = rank - 1, chance / cut
    rare = chance if chance < 0.5 else 1 - chance
    odds, mass = rare / (1 - rare), exp(trials * log1p(-rare))
    count, threshold = 0.0, rng.random() - mass
    while threshold > 0 and count < trials and mass > 0:
        count += 1
        mass *= odds * (trials + 1 - count) / count
        threshold -= mass
    return below + (count if chance < 0.5 else trials - count)
