"""Clocks and tables."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jax

from jaxmarl_minimax.results.result import describe_machine

REPEATS = 5


def timed(function, *args):
    """The result, the seconds of the first call, and the median seconds of later ones."""

    def call():
        start = time.perf_counter()
        result = jax.block_until_ready(function(*args))
        return result, time.perf_counter() - start

    result, first = call()
    later = []
    while len(later) < REPEATS or sum(later) < 0.1:
        later.append(call()[1])
    return result, first, statistics.median(later)


def each_afresh(rows):
    """So that every row pays for its own compilation, whatever ran before it."""
    for row in rows:
        yield row
        jax.clear_caches()


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((x.partition(":")[2].strip() for x in lines if "model name" in x), None)
    return {"processor": processor, **describe_machine(jax.devices())}


def run_python(arguments, cache, folder=None, cores=None):
    """A new process's output, and its seconds from start to exit, with `cache` as its own."""
    inherited = {key: x for key, x in os.environ.items() if "COMPILATION_CACHE" not in key}
    options = {"env": inherited | {"XDG_CACHE_HOME": str(cache)}, "cwd": folder}
    start = time.perf_counter()
    unpinned = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
    done = subprocess.run(
        [*unpinned, sys.executable, *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, time.perf_counter() - start


def table_lines(rows):
    """Dictionaries as a Markdown table, a line at a time."""
    for number, row in enumerate(rows):
        if number == 0:
            yield f"| {' | '.join(row)} |"
            yield "|" + " --- |" * len(row)
        yield f"| {' | '.join(map(_cell, row.values()))} |"


def print_rows(rows):
    for line in table_lines(rows):
        print(line, flush=True)


def _cell(value):
    if isinstance(value, float) and value >= 1e6:
        return f"{value / 1e9:.3g} G" if value >= 999.5e6 else f"{value / 1e6:.3g} M"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "skipped" if value is None else value
