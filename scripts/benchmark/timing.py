"""Clocks and tables."""

import dataclasses
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax

import jaxmarl_minimax as jm
from jaxmarl_minimax.results.result import describe_machine

ROOT = Path(__file__).parents[2]
REPEATS, SHORTEST_SAMPLE, LONG_ENOUGH = 5, 0.01, 1.0  # the last two in seconds


def clock():
    """On one core, CPU time is the wall time less whatever else the machine was doing."""
    return time.process_time() if jax.default_backend() == "cpu" else time.perf_counter()


def once(function, *args):
    """The result, and the seconds that it took."""
    start = clock()
    result = jax.block_until_ready(function(*args))
    return result, clock() - start


def timed(function, *args):
    """The result, the seconds of the first call, and the median seconds of later ones."""

    def sample(calls):
        start = clock()
        for _ in range(calls):
            jax.block_until_ready(function(*args))
        return (clock() - start) / calls

    result, first = once(function, *args)
    later = [sample(1)]
    calls = int(SHORTEST_SAMPLE / later[0]) + 1  # reading the clock must not count
    while len(later) < REPEATS and sum(later) < LONG_ENOUGH:
        later.append(sample(calls))
    return result, first, statistics.median(later)


def swept(experiment, seeds, steps, **options):
    """`jm.sweep`, with its timings by `clock`."""
    start, wall = clock(), time.perf_counter()
    result = jm.sweep(experiment, seeds, steps, progress=False, **options)
    share = (clock() - start) / (time.perf_counter() - wall)
    seconds = {k: share * x for k, x in vars(result.timings).items() if k.endswith("_seconds")}
    return dataclasses.replace(result, timings=dataclasses.replace(result.timings, **seconds))


def at_two_sizes(measure, small, large):
    """Columns that show how a cost grows. `measure` gives the items, and two times as `timed`."""
    (few, first, short), (many, _, long) = measure(*small), measure(*large)
    return {
        "small": few,
        "large": many,
        "small, ms": 1e3 * short,
        "large, ms": 1e3 * long,
        "cost an item, large / small": (long / many) / (short / few),
        "first call, s": first,
    }


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((x.partition(":")[2].strip() for x in lines if "model name" in x), None)
    return {"processor": processor, **describe_machine(jax.devices())}


class Finished(NamedTuple):
    output: str
    seconds: float


def run(command, cores, cache=None, folder=None):
    """A new process on `cores`, with none of JAX's variables set and with `cache` as its own."""
    variables = {key: x for key, x in os.environ.items() if not key.startswith(("JAX_", "XLA_"))}
    variables |= {"PYTHONPATH": str(ROOT)} | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
    start = time.perf_counter()
    done = subprocess.run(pinned, capture_output=True, text=True, env=variables, cwd=folder)
    assert done.returncode == 0, done.stderr
    return Finished(done.stdout, time.perf_counter() - start)


def command_line(arguments):
    return [sys.executable, "-m", "jaxmarl_minimax", *arguments.split()]


def aligned(rows):
    """The rows with the same columns, less any that no row has a figure for."""
    columns = max(rows, key=len, default=())
    kept = [x for x in columns if any(row.get(x) is not None for row in rows)]
    return [{x: row.get(x, "failed") for x in kept} for row in rows]


def table_lines(rows):
    """Dictionaries as a Markdown table, a line at a time."""
    for number, row in enumerate(rows):
        if number == 0:
            yield table_line(row)
            yield table_line(["---"] * len(row))
        yield table_line(row.values())


def table_line(values):
    return f"| {' | '.join(map(_cell, values))} |"


def print_rows(rows):
    for line in table_lines(rows):
        print(line, flush=True)


def _cell(value):
    if isinstance(value, float) and value >= 999_500:
        return f"{value / 1e9:.3g} G" if value >= 999.5e6 else f"{value / 1e6:.3g} M"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "\N{EN DASH}" if value is None else value
