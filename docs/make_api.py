"""Write docs/api.md from the docstrings: ``python docs/make_api.py``."""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import gmle_ppl as gp
from gmle_ppl.api import Comparison, Contrast
from gmle_ppl.bayes.estimator import PyMCFit
from gmle_ppl.bayes.posterior import Posterior
from gmle_ppl.comparison.categories import Categories, CategoryComparison
from gmle_ppl.comparison.differences import Domains
from gmle_ppl.data.sample import Sample
from gmle_ppl.gmle.fit import GMLEFit, LikelihoodInterval
from gmle_ppl.solvers.exact import Solution

PATH = Path(__file__).with_name("api.md")
RESULTS = (
    *(
        Comparison,
        Contrast,
        Domains,
        CategoryComparison,
        Categories,
        gp.Fit,
        GMLEFit,
        Posterior,
        PyMCFit,
    ),
    *(gp.Estimate, LikelihoodInterval, Solution),
)
INTRODUCTION = """# API reference

Written from the docstrings by `docs/make_api.py`. A member that several classes share is described
under the first.
"""
# These serve only the estimators, or those who write one.
SAMPLE_INTERNALS = {*dir(Sample), "outcome_counts", "part"} - {"exposure_estimated"}
SAMPLE_INTERNALS |= {"people_on", "recast", "response", "stratum_variances", "totals"}
FIT_INTERNALS = {"estimates", "ends", "target_draws", "to_groups", "from_groups", "finished"}


def call_form(name, function):
    signature = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    # A function's own text has its address, which changes from run to run.
    return re.sub(r"<function (\w+) at \w+>", r"\1", f"{name}{inspect.Signature(bare)}")


def members(cls):
    """Yield the form and the docstring of each public method and property."""
    hidden = SAMPLE_INTERNALS if issubclass(cls, Sample) else set()
    hidden = FIT_INTERNALS if gp.Fit in cls.__mro__[1:] else hidden
    for name in sorted(name for name in set(dir(cls)) - hidden if not name.startswith("_")):
        value = inspect.getattr_static(cls, name)
        inherited = (vars(parent)[name].__doc__ for parent in cls.__mro__ if name in vars(parent))
        text = inspect.cleandoc(next(filter(None, inherited), ""))
        if isinstance(value, property | cached_property):
            yield name, text
        elif inspect.isroutine(value):
            yield call_form(name, getattr(cls, name)), text


def entry(name, value, described, *, called=True):
    parts = [f"{call_form(name, value)}\n\n" * called + inspect.getdoc(value)]
    found = [member for member in members(value) if member[1]] if inspect.isclass(value) else []
    parts += [
        f".{f}\n{textwrap.indent(text, '    ')}" for f, text in found if (f, text) not in described
    ]
    if shared := [f".{form}" for form, text in found if (form, text) in described]:
        parts.append("\n".join(["As above:", *shared]))
    described.update(found)
    return f"### {name}\n\n```text\n" + "\n\n".join(parts) + "\n```\n"


def render():
    described = set()

    def entries(module):
        public = {name: getattr(module, name) for name in module.__all__}
        return [
            entry(n, v, described) for n, v in public.items() if callable(v) and v not in RESULTS
        ]

    sections = [INTRODUCTION, "## gmle_ppl\n", *entries(gp), "## Results\n"]
    sections += [entry(cls.__name__, cls, described, called=False) for cls in RESULTS]
    for name in gp.__all__:
        if inspect.ismodule(module := getattr(gp, name)):
            sections += [f"## gmle_ppl.{name}\n", *entries(module)]
    return "\n".join(sections)


if __name__ == "__main__":
    PATH.write_text(render(), encoding="utf-8")
