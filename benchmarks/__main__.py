"""Run every benchmark: ``python -m benchmarks``. Each prints Markdown tables."""

import subprocess
import sys

NAMES = (
    "accuracy",
    "coverage",
    "areas",
    "which_row",
    "outcomes",
    "differences",
    "cross_validation",
    "surveys",
    "assumptions",
    "survey_designs",
    "margins",
    "posterior_calibration",
    "speed",
    "posterior_speed",
    "features",
    "scaling",
    "reading",
    "saving",
)

if __name__ == "__main__":
    for name in NAMES:
        print(f"## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
