"""Strata whose people gave answers that are not a yes or a no."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.strata import Strata


@dataclass(frozen=True, eq=False)
class Answers:
    """So many `people` in each `stratum`, by its position, gave each `value`.

    A value is a number, or a position in `categories`, which may be `ordered`. Under a survey
    design there is one entry for each of the survey's respondents, in their order.
    """

    stratum: IntArray
    value: NDArray[Any]
    people: IntArray
    categories: tuple[Hashable, ...] = ()
    ordered: bool = False

    def renumbered(self, places: IntArray) -> "Answers":
        """Return the answers on other strata. `places` gives each stratum's place, or -1."""
        kept = (stratum := places[self.stratum]) >= 0
        return replace(
            self, stratum=stratum[kept], value=self.value[kept], people=self.people[kept]
        )


class AnsweredStrata(Strata):
    """Strata that have `answers` in place of successes. The other arguments are the same."""

    binary = False
    answers: Answers

    def __init__(self, answers: Answers, trials: ArrayLike, **options: Any) -> None:
        self.answers = answers
        super().__init__(np.zeros(np.shape(trials)), trials, **options)
        del self.successes

    @cached_property
    def successes(self) -> NoReturn:  # type: ignore[override]
        """Whatever counts successes is refused here, so that it cannot give a wrong answer."""
        raise ValueError(
            f"this needs a binary outcome: with family={self.family_name!r} there are no successes"
        )

    @property
    def answer_weights(self) -> FloatArray:
        """The weight of each entry of `answers`: its people, or its survey weight."""
        return self.survey.respondents()[2] if self.survey else self.answers.people.astype(float)

    def people_on(self, places: IntArray) -> dict[str, Any]:
        return {**super().people_on(places), "answers": self.answers.renumbered(places)}

    def replace(self, **changes: Any) -> Any:
        return self.recast(type(self), **changes)

    def _thinned(self, rate: float, rng: np.random.Generator) -> dict[str, Any]:
        answers = replace(self.answers, people=rng.binomial(self.answers.people, rate))
        trials = np.bincount(answers.stratum, answers.people, len(self))
        return {"answers": answers, "trials": trials}
