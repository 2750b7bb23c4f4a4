"""Draw G and data from the prior with SciPy's distributions, without the package's model."""

import numpy as np
from scipy import stats
from scipy.special import expit

import gmle_ppl as gp
from gmle_ppl.families import Normal, Poisson, Statistic
from gmle_ppl.limits import MAX_COUNT
from gmle_ppl.model import model_of
from gmle_ppl.priors import TAIL_DEGREES

MODELS = (
    "Model (i)",
    "Model (ii)",
    "Model (i), covariates",
    "Model (ii), covariates",
    "Model (ii), sizes and a floor",
    "Model (ii), normal outcome, covariates",
    "attempts, censored",
    "attempts, truncated",
)
COMPONENTS = 16
BINS = 10
_KEPT = 99
_MAX_ATTEMPTS = 3
_FLOOR = 0.8

# The default prior for a Poisson rate looks at the data, so here its centre is stated. Narrower
# centres make data with no observations, which the package refuses, rare.
PRIOR = gp.DPPrior(rate_centre=(0.3, 0.7), p_centre=(0, 1.5))


MEASUREMENT = Normal(centre=50, scale=10, sd=15)


class Measured(gp.Strata):
    """Strata with a normal outcome of known scale, which only some of the respondents give."""

    def __init__(self, strata, total, exposure):
        super().__init__(strata.successes, strata.trials, size=strata.size, keys=strata.keys)
        self.measured = Statistic(MEASUREMENT, total, exposure)

    @property
    def statistics(self):
        return {"rate": Statistic(Poisson(), self.trials, self.size), "p": self.measured}


def draw_mixture(prior, components, rng):
    """Return hyperparameters, weights, and the atoms' two links."""
    hyper = {n: rng.normal(*getattr(prior, n)) for n in ("rate_centre", "p_centre", "slope")}
    for name in ("concentration", "rate_spread", "p_spread"):
        median, sd = getattr(prior, name)
        hyper[name] = rng.lognormal(np.log(median), sd)
    hyper["concentration"] = min(hyper["concentration"], prior.max_concentration)
    sticks = np.append(rng.beta(1, hyper["concentration"], components - 1), 1)
    weights = sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
    z, e = rng.standard_normal((2, components))
    rate_link = hyper["rate_centre"] + hyper["rate_spread"] * z
    p_link = hyper["p_centre"] + hyper["slope"] * z + hyper["p_spread"] * e
    return hyper, weights, rate_link, p_link


def simulate(model, units, rng):
    """Draw G from the prior and data from G. Return the sample and the true values."""
    hyper, weights, rate_link, p_link = draw_mixture(PRIOR, COMPONENTS, rng)
    truth = {name: hyper[name] for name in ("concentration", "slope", "p_spread")}
    truth["mean_p"] = weights @ expit(p_link)
    if model == "attempts, truncated":
        weights = weights * stats.geom.cdf(_MAX_ATTEMPTS, expit(rate_link))
    atom = rng.choice(COMPONENTS, units, p=weights / weights.sum())
    rate_link, p_link = rate_link[atom], p_link[atom]
    if model.startswith("attempts"):
        return _attempts(expit(rate_link), expit(p_link), model.endswith("truncated"), rng), truth

    frame = _frame(model, units, rng)
    exposure = frame.invited if frame.invited is not None else frame.target.weights
    terms = model_of(frame).terms
    a, b = (
        _offsets(terms.response, False, exposure, rng),
        _offsets(terms.outcome, True, exposure, rng),
    )
    p = (MEASUREMENT.mean if "normal" in model else expit)(p_link + b)
    if frame.invited is None:
        trials = rng.poisson(exposure * np.maximum(np.exp(rate_link + a), frame.spec.min_rate))
    else:
        trials = rng.binomial(exposure, expit(rate_link + a))
    if not trials.any() or trials.max() > MAX_COUNT:
        # Selecting on the data alone leaves every posterior, and so the ranks, as they were.
        return simulate(model, units, rng)
    truth |= {"mean_p": frame.target.average(p)[0], "area": _areas(frame).average(p)[0]}
    if "normal" in model:
        answers = rng.binomial(trials, 0.7)
        means = rng.normal(p, MEASUREMENT.sd / np.sqrt(answers.clip(1)))
        precision = answers * (MEASUREMENT.scale / MEASUREMENT.sd) ** 2
        total = precision * (means - MEASUREMENT.centre) / MEASUREMENT.scale
        return Measured(frame.replace(trials=trials), total, precision), truth
    return frame.replace(successes=rng.binomial(trials, p), trials=trials), truth


def _frame(model, units, rng):
    """Strata without outcomes. Only their terms' codes, bases and priors are the package's."""
    invited = size = keys = None
    if model == "Model (i)":
        invited = np.full(units, 3)
    elif model.startswith("Model (i),"):
        invited = rng.integers(1, 9, units)
    elif model != "Model (ii)":
        size = rng.choice([0.25, 1, 4], units)
    if model.endswith("covariates"):
        keys = {"area": [f"a{i % 15}" for i in range(units)], "age": rng.integers(0, 4, units)}
    frame = gp.Strata(np.zeros(units), np.ones(units), invited, size, keys=keys)
    return frame.specify(min_rate=_FLOOR if model.endswith("floor") else None)


def _areas(sample):
    return sample.target.replace(domains=np.arange(len(sample)) % 15)


def _offsets(terms, heavy_tails, exposure, rng):
    offsets = np.zeros(exposure.size)
    for term in terms:
        spread = rng.lognormal(np.log(term.prior.median), term.prior.log_sd)
        scores = stats.t(TAIL_DEGREES) if heavy_tails and term.kind == "pooled" else stats.norm
        offsets += term.effects(spread * scores.rvs(size=term.width, random_state=rng))[term.codes]
    return offsets - np.average(offsets, weights=exposure)


def _attempts(rate, p, truncated, rng):
    reach = stats.geom.cdf(_MAX_ATTEMPTS, rate) if truncated else 1
    calls = stats.geom.ppf(rng.random(rate.size) * reach, rate)
    outcomes = np.where(calls <= _MAX_ATTEMPTS, rng.binomial(1, p), np.nan)
    return gp.Attempts(calls.clip(1, _MAX_ATTEMPTS), outcomes, _MAX_ATTEMPTS, truncated=truncated)


def ranks(model, runs, rng, *, units=100, spacing=5):
    """Return the rank, from 0 to 99, of each true quantity among each run's posterior draws."""
    found = {}
    for stream in rng.spawn(runs):
        sample, truth = simulate(model, units, stream)
        options = {"chains": 1, "draws": _KEPT * spacing, "components": COMPONENTS}
        fit = gp.fit_dp(sample, prior=PRIOR, rng=stream, **options)
        for name, value in truth.items():
            if name == "area":
                draws = fit.target_draws(_areas(sample), 1)[..., 0]
            else:
                draws = fit.trace["posterior"][name].values
            # The concentration has a point mass at its ceiling, so ties are broken at random.
            below, ties = (np.sum(draws[0, ::spacing] < value * k) for k in (1 - 1e-9, 1 + 1e-9))
            found.setdefault(name, []).append(
                stream.integers(*sorted([below, ties]), endpoint=True)
            )
    return {name: np.array(values) for name, values in found.items()}


def histogram(values):
    return np.bincount(values * BINS // (_KEPT + 1), minlength=BINS)


def uniformity(values):
    """The p-value of a chi-squared test that the ranks are uniform."""
    return stats.chisquare(histogram(values)).pvalue
