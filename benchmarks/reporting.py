"""Timing, fresh seeds and Markdown tables for the benchmarks."""

import subprocess
import sys
import time

import numpy as np


def fresh_seed():
    """Take the seed from the command line or, by default, draw one that nobody has tuned to."""
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else int(np.random.default_rng().integers(10**6))
    print(f"Seed {seed}\n")
    return seed


def seconds(work, budget=1.0):
    """The median wall time of `work`, repeated while the budget lasts."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command_seconds(*arguments, budget=3.0):
    """The time of a Python command line, after one run that fills the caches."""

    def run():
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

    run()
    return seconds(run, budget)


def peak_megabytes(code):
    """The peak resident memory of a fresh interpreter that runs `code`. Linux only."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [sys.executable, "-c", f"{code}\n{report}"]
    output = subprocess.run(command, check=True, capture_output=True, text=True)
    return int(output.stdout.split()[-1]) / 1024


def print_table(header, rows):
    """Print rows as they arrive, with three significant digits."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    row = None
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)
    if row is None:
        raise SystemExit(f"the table of {header} has no rows")
    print()


def _cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
