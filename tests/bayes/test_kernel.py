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
from gmle_ppl.bayes.chain import kernel_arrays, rescaled
from gmle_ppl.bayes.kernel import compiling, variates
from gmle_ppl.bayes.kernel.density import evaluate
from gmle_ppl.bayes.model import build_model
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.variables import draw_prior, split_variables


@njit(_nrt=False, error_model="numpy")
def _evaluate(priors, terms, form, position, work, gradient):
    return evaluate(priors, terms, form, position, work, gradient, position.size > 0)


def kernel_density(problem, components):
    terms, form, work = kernel_arrays(problem, components)

    def density(position):
        gradient = np.empty(position.size)
        return _evaluate(problem.priors, terms, form, position, work, gradient), gradient

    return density


def numerical_gradient(density, position, step=1e-5):
    moves = step * np.eye(position.size)
    return np.array([density(position + m)[0] - density(position - m)[0] for m in moves]) / 2 / step


def test_density_is_the_pymc_model_s_and_the_gradient_is_its_own(any_sample):
    # The low ceiling puts some of the positions above it.
    problem = Problem(any_sample, gp.DPPrior(max_concentration=1.6))
    model, density = build_model(problem, 5), kernel_density(problem, 5)
    reference = model.compile_fn(model.logp(), inputs=model.value_vars, mode="FAST_COMPILE")
    score = {"population_z": np.zeros(())} if any_sample.target.at_hand else {}
    offsets = []
    for position in draw_prior(problem, 5, 6, np.random.default_rng(0)):
        inner = rescaled(problem, position, 1)
        value, gradient = density(inner)
        jacobian = np.log(inner / position).sum()
        offsets.append(value + jacobian - reference(split_variables(problem, position) | score))
        np.testing.assert_allclose(gradient, numerical_gradient(density, inner), 1e-5, 1e-3)
    assert np.ptp(offsets) < 1e-6


def test_interpolated_force_of_empty_cells_is_near_the_exact_one():
    rng = np.random.default_rng(1)
    size, keys = rng.lognormal(0, 1, 1500), {"a": rng.integers(0, 12, 1500).astype(str)}
    keys["b"] = rng.integers(0, 12, 1500).astype(str)
    trials = rng.poisson(0.3 * size)
    problem = Problem(gp.Strata(trials // 2, trials, size=size, keys=keys), gp.DPPrior())
    assert kernel_arrays(problem, 4)[2].nodes.size
    density, position = kernel_density(problem, 4), draw_prior(problem, 4, 1, rng)[0] / 4
    exact = numerical_gradient(density, position)
    assert np.linalg.norm(density(position)[1] - exact) < 0.02 * np.linalg.norm(exact)


@njit
def _variates(shape, trials, chance, rng, found):
    for i in range(found.shape[1]):
        found[0, i], found[1, i] = variates.normal(rng), variates.gamma(shape, rng)
        found[2, i] = variates.binomial(trials, chance, rng)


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
