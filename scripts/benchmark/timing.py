"""Clocks and tables."""

import statistics
import time
from pathlib import Path

import jax

from jaxmarl_minimax.sweeps.result import describe_machine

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


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((x.partition(":")[2].strip() for x in lines if "model name" in x), None)
    return {"processor": processor, **describe_machine(jax.devices())}


def print_rows(rows):
    """Print dictionaries as a Markdown table as they arrive, and return them."""
    seen = []
    for row in rows:
        if not seen:
            print("|", " | ".join(row), "|\n|", " | ".join(["---"] * len(row)), "|")
        print("|", " | ".join(map(_cell, row.values())), "|", flush=True)
        seen.append(row)
    return seen


def _cell(value):
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "skipped" if value is None else value
