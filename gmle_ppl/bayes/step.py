"""The compiled sampler as a PyMC step method."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from gmle_ppl.bayes.chain import Chain, Start
from gmle_ppl.bayes.model import has_built_density


class GibbsHMC(BlockedStep):
    """Update every free variable of `dp_model`'s model with the kernel that `fit_dp` runs.

    It refuses a model with any other variable, observation or potential.

    Examples
    --------
    >>> with posterior.model:  # doctest: +SKIP
    ...     trace = pm.sample(step=GibbsHMC(), tune=200)
    """

    name = "gibbs_hmc"
    default_blocked = True
    stats_dtypes_shapes: dict[str, Any] = {"acceptance_rate": (np.float64, [])}  # noqa: RUF012

    def __init__(
        self, vars: Any = None, *, model: Any = None, rng: Any = None, blocked: bool = True
    ) -> None:
        model = pm.modelcontext(model)
        if not has_built_density(model):
            raise ValueError(
                "GibbsHMC needs the model of a Posterior or of dp_model, with nothing added or "
                "replaced; sample any other with NUTS"
            )
        self.vars = model.value_vars
        if not blocked or (vars is not None and len(vars) != len(self.vars)):
            raise ValueError("GibbsHMC updates all of the model's free variables together")
        self._start = Start(model.as_built[0])
        self._components = len(model.coords["component"])
        self.rng = np.random.default_rng(rng)
        self._restart()

    def _restart(self) -> None:
        self.tune = True
        self._chain = Chain(self._start, self._components, self.rng)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the previous chain's tuning, and take this chain's random numbers."""
        super().setup_chain(rng, tune, draws)
        self._restart()

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Return the next point and its statistics."""
        free = self._start.problem.split(self._chain.position)
        for name in free.keys() & point.keys():
            free[name][:] = point[name]
        self._chain.move_to(self._chain.position)
        draw = self._chain.run(1, tuning=self.tune)[0]
        variables = {name: values.copy() for name, values in free.items() if name in point}
        if "population_z" in point:
            variables["population_z"] = self.rng.standard_normal(())
        return {**point, **variables}, [{"acceptance_rate": draw[-1]}]
