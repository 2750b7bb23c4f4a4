"""Write docs/api.md from the docstrings: ``python docs/make_api.py``."""

import inspect
from functools import cached_property
from pathlib import Path

import gmle_ppl as gp
from gmle_ppl.bayes import Posterior
from gmle_ppl.comparison.baselines import Estimate
from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.gmle.exact import Solution
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.intervals import LikelihoodInterval
from gmle_ppl.samples.base import Sample

PATH = Path(__file__).with_name("api.md")
RESULTS = (Comparison, Contrast, GMLEFit, LikelihoodInterval, Posterior, Estimate, Solution)


def call_form(name, function):
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def members(cls):
    """Public methods and properties, without those that only serve the estimators."""
    for name in dir(cls):
        value = inspect.getattr_static(cls, name)
        if name.startswith("_") or (issubclass(cls, Sample) and hasattr(Sample, name)):
            continue
        if isinstance(value, property | cached_property):
            yield name, inspect.getdoc(getattr(cls, name))
        elif inspect.isroutine(getattr(cls, name)):
            yield call_form(name, getattr(cls, name)), inspect.getdoc(getattr(cls, name))


def entry(name, value, *, called=True):
    parts = [f"{call_form(name, value)}\n\n" * called + inspect.getdoc(value)]
    if inspect.isclass(value):
        parts += [
            f".{form}\n" + "\n".join(f"    {line}".rstrip() for line in text.splitlines())
            for form, text in members(value)
            if text
        ]
    return f"### {name}\n\n```text\n" + "\n\n".join(parts) + "\n```\n"


def render():
    sections = ["# API reference\n\nWritten from the docstrings by `docs/make_api.py`.\n"]
    top = {name: getattr(gp, name) for name in gp.__all__}
    sections += ["## gmle_ppl\n", *(entry(n, v) for n, v in top.items() if callable(v))]
    sections += ["## Results\n", *(entry(cls.__name__, cls, called=False) for cls in RESULTS)]
    for name, module in top.items():
        if inspect.ismodule(module):
            public = {n: getattr(module, n) for n in module.__all__}
            sections += [f"## gmle_ppl.{name}\n"]
            sections += [entry(n, v) for n, v in public.items() if callable(v)]
    return "\n".join(sections)


if __name__ == "__main__":
    PATH.write_text(render(), encoding="utf-8")
