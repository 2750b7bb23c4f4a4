"""The package's names load on first use, and keep their types."""

import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import gmle_ppl as gp

ROOT = Path(__file__).parent.parent


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("name", gp.__all__)
def test_every_listed_name_exists(name):
    assert getattr(gp, name).__name__.rpartition(".")[2] == name


def test_importing_the_package_loads_no_numerical_library():
    code = "import sys, gmle_ppl; print(gmle_ppl.__version__, 'numpy' in sys.modules)"
    assert python("-c", code).stdout.split() == [gp.__version__, "False"]


def test_mypy_knows_the_names_and_their_types(tmp_path):
    program = "import gmle_ppl as gp\ngp.compaer(1)\ngp.compare()\ngp.plots.estimates()\n"
    # Leaving the libraries unread makes this take a second.
    options = ["--no-site-packages", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    errors = python(
        "-m", "mypy", "--config-file=", "--ignore-missing-imports", *options, "-c", program
    )
    lines = errors.stdout.splitlines()
    assert 'has no attribute "compaer"' in lines[0]
    assert re.search('Missing positional argument.*"compare"', lines[1])
    assert re.search('Missing positional argument.*"estimates"', lines[2])


def test_no_module_imports_itself_through_others():
    # import-linter compares siblings, so it misses a circle through a package's own __init__.
    graph = grimp.build_graph("gmle_ppl", cache_dir=None)
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    for expression in contracts["contracts"][-1]["ignored_imports"]:
        for found in graph.find_matching_direct_imports(import_expression=expression):
            graph.remove_import(**found)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
