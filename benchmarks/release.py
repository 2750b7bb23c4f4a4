"""The default GMLE of release 0.2.0, run from this repository's history in another process."""

import pickle
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

COMMIT = "4c42d39"
_SERVER = """
import pickle, sys
import gmle_ppl as gp
while sys.stdin.buffer.peek(1):
    pickle.dump(gp.fit_gmle(gp.Strata(*pickle.load(sys.stdin.buffer))).estimate, sys.stdout.buffer)
    sys.stdout.flush()
"""


@cache
def _server():
    folder = tempfile.TemporaryDirectory()
    archive = ["git", "-C", Path(__file__).parent.parent, "archive", COMMIT, "gmle_ppl"]
    files = subprocess.run(archive, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], input=files, cwd=folder.name, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", _SERVER], cwd=folder.name, **pipes), folder


def released_gmle(strata, rng):
    """An estimator for strata with no keys."""
    server = _server()[0]
    pickle.dump((strata.successes, strata.trials, strata.invited, strata.size), server.stdin)
    server.stdin.flush()
    return pickle.load(server.stdout)
