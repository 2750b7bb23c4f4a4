"""The compiled kernel against the PyMC model and SciPy, and its cache."""

import importlib.util
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit
from scipy import stats

import gmle_ppl as gp
from gmle_ppl.bayes.chain import Chain, Start
from gmle_ppl.bayes.kernel import compiling, numerics
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import pool
from gmle_ppl.bayes.kernel.mixture import mixture_density
from gmle_ppl.bayes.kernel.regression import lay_out_members, regression_density
from gmle_ppl.bayes.model import build_model
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.model import model_of
from gmle_ppl.priors import TAIL_DEGREES
from tests.bayes.simulators import simulate

COMPONENTS = 5
OF_G = at.HYPERS + 3 * COMPONENTS - 1


@njit(_nrt=False, error_model="numpy")
def _of_mixture(form, work, pools, pooled, position, gradient):
    return mixture_density(
        (form, work, pools, pooled, False), position, gradient, position.size > 0
    )


@njit(_nrt=False, error_model="numpy")
def _of_regression(form, work, filled, link, terms, entries, gradient):
    size = lay_out_members(form, work, filled, link, 0.0)
    context = (terms, work.members, work.given, size, form.families[link])
    return regression_density(context, entries, gradient, size > 0)


@njit(_nrt=False, error_model="numpy")
def _pool(table, pools):
    return pool(table, pools, table.size > 0)


def chain_of(sample, **prior):
    start = Start(Problem(model_of(sample), gp.DPPrior(**prior)))
    return Chain(start, COMPONENTS, np.random.default_rng(1))


def density_of_g(chain, pooled=0):
    def density(position):
        gradient = np.empty(position.size)
        pools = chain.pools.table
        return _of_mixture(chain.form, chain.work, pools, pooled, position, gradient), gradient

    return density


def numerical_gradient(density, position, step=1e-5):
    moves = step * np.eye(position.size)
    return np.array([density(position + m)[0] - density(position - m)[0] for m in moves]) / 2 / step


def test_density_of_g_is_the_pymc_model_s_and_the_gradient_is_its_own(any_sample):
    # The low ceiling puts some of the positions above it.
    chain = chain_of(any_sample, max_concentration=1.6)
    problem, density, differences = chain.problem, density_of_g(chain), []
    model = build_model(problem, COMPONENTS)
    reference = model.compile_fn(model.logp(), inputs=model.value_vars, mode="FAST_COMPILE")
    for position in problem.draw_prior(COMPONENTS, 6, np.random.default_rng(0)):
        chain.move_to(position)
        value, gradient = density(position[:OF_G])
        value += sum(v for name, v in problem.log_priors(position).items() if name.count("_") == 2)
        point = problem.split(position) | {"population_z": np.zeros(())}
        differences.append(value - reference({v.name: point[v.name] for v in model.value_vars}))
        expected = numerical_gradient(density, position[:OF_G])
        np.testing.assert_allclose(gradient, expected, 1e-5, 1e-3)
    assert np.ptp(differences) < 1e-6


@pytest.mark.parametrize("link", [at.RATE, at.P])
@pytest.mark.parametrize("model", ["Model (i), covariates", "Model (ii), sizes and a floor"])
def test_density_of_the_effects_is_scipy_s_and_the_gradient_is_its_own(model, link):
    rng = np.random.default_rng(2)
    chain = chain_of(simulate(model, 60, rng)[0])
    problem, terms, work = chain.problem, chain.terms[link], chain.work
    regression, rows = problem.regressions[link], np.arange(len(problem.cells))
    data, atom = (problem.response, problem.outcome)[link], rng.integers(COMPONENTS, size=rows.size)
    work.members[rows, :3] = np.column_stack([rows, atom, problem.cells.counts])
    work.atoms[at.LINK + link] = atoms = rng.normal(size=COMPONENTS)

    def density(entries):
        gradient = np.empty(entries.size)
        return _of_regression(chain.form, work, rows.size, link, terms, entries, gradient), gradient

    differences, first = [], 1 + len(regression.terms)
    for entries in rng.normal(size=(4, first + regression.term_of.size)):
        spread = regression.spreads({regression.variables[0]: entries[1:first]})
        unit = (terms.effects[at.INFORMATION] + spread**-2) ** -0.5
        effect = entries[first:] * unit
        links = atoms[atom] + terms.prior[at.SD, 0] * entries[0] + regression.offsets(effect, rows)
        links = np.maximum(links, problem.floors) if link == at.RATE else links
        prior = stats.t(np.where(regression.heavy, TAIL_DEGREES, np.inf), scale=spread)
        expected = problem.cells.counts @ data.family.log_likelihood(
            data.total, data.exposure, links
        )
        expected += (
            np.sum(prior.logpdf(effect) + np.log(unit)) - entries[:first] @ entries[:first] / 2
        )
        differences.append(density(entries)[0] - expected)
        np.testing.assert_allclose(
            density(entries)[1], numerical_gradient(density, entries), 1e-5, 1e-3
        )
    assert np.ptp(differences) < 1e-6


def test_force_of_the_pools_is_near_the_exact_one():
    rng = np.random.default_rng(1)
    size, keys = rng.lognormal(0, 1, 3000), {"a": rng.integers(0, 12, 3000).astype(str)}
    keys["b"] = rng.integers(0, 12, 3000).astype(str)
    trials = rng.poisson(0.3 * size)
    chain = chain_of(gp.Strata(rng.binomial(trials, 0.4), trials, size=size, keys=keys))
    pools = _pool(chain.work.table, chain.pools)
    assert pools < len(chain.problem.cells) / 5
    assert chain.pools.table[at.COUNT, :pools].sum() == 3000
    exact, pooled = (density_of_g(chain, each)(chain.position[:OF_G])[1] for each in (0, pools))
    assert np.linalg.norm(pooled - exact) < 0.05 * np.linalg.norm(exact)


@njit
def _variates(shape, trials, chance, rng, found):
    for i in range(found.shape[1]):
        found[0, i], found[1, i] = numerics.normal(rng), numerics.gamma(shape, rng)
        found[2, i] = numerics.binomial(trials, chance, rng)


@pytest.mark.parametrize(
    ("shape", "trials", "chance"),
    [(1, 8, 0.3), (2.5, 100, 0.9), (40, 5000, 0.4), (1e9, 10**9, 0.999), (7, 2**40, 50 / 2**40)],
)
def test_variates_have_scipy_s_distributions(shape, trials, chance):
    found, rng = np.empty((3, 20_000)), np.random.default_rng(1)
    _variates(float(shape), float(trials), chance, rng, found)
    binomial = stats.binom(trials, chance)
    spread = binomial.cdf(found[2]) - rng.random(20_000) * binomial.pmf(found[2])
    for uniform in (stats.norm.cdf(found[0]), stats.gamma(shape).cdf(found[1]), spread):
        assert stats.kstest(uniform, "uniform").pvalue > 1e-4


def _load(path):
    spec = importlib.util.spec_from_file_location("cached_example", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def load_double(tmp_path, monkeypatch):
    """Load, as a new process would, an entry point of a copy of the kernel."""
    shutil.copytree(Path(compiling.__file__).parent, tmp_path / "kernel")
    monkeypatch.setattr(compiling, "__file__", str(tmp_path / "kernel" / "compiling.py"))
    (tmp_path / "double.py").write_text("def double(x):\n    return 2 * x\n")

    def load():
        module = _load(tmp_path / "double.py")
        monkeypatch.setitem(sys.modules, "cached_example", module)
        return compiling.entry_point(module.double)

    return load


def compiles(double, capsys):
    with compiling.compile_notice(True):
        assert double(2) == 4
    return capsys.readouterr().err == "Compiling the sampler; later runs reuse it.\n"


def test_cache_is_reused_until_a_layout_changes(load_double, tmp_path, capsys):
    assert [compiles(load_double(), capsys) for _ in range(2)] == [True, False]
    with (tmp_path / "kernel" / "layout.py").open("a") as layout:
        layout.write("ANOTHER = 1\n")
    assert compiles(load_double(), capsys)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_empty_cache_file_is_replaced(load_double, tmp_path, capsys, suffix):
    load_double()(2)
    (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    file.write_bytes(b"")
    assert [compiles(load_double(), capsys) for _ in range(2)] == [True, False]


def test_compiling_needs_no_writable_cache():
    # A function without a source file has nowhere to be cached, as in a read-only install.
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    assert compiling.entry_point(namespace["double"])(2) == 4
