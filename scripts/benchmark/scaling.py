"""Minimax-Q over games and seed counts."""

from functools import partial

import numpy as np

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from scripts.benchmark.timing import swept

# Each case's seeds and steps: on one core, then on a GPU.
CASES = [
    ("matching pennies", [(65_536, 200)], [(4096, 10**6), (2**20, 10**5)]),
    ("soccer, littman, random", [(1, 10**6), (256, 10**4)],
     [(32, 10**5), (4096, 10**6), (32_768, 10**6)]),
    ("soccer", [(256, 10**4)], [(32_768, 300_000)]),
    ("100 states, 2x2", [], [(65_536, 10**5)]),
    ("100 states, 4x4", [(16, 10**5)], [(32_768, 10**5)]),
    ("100 states, 8x8", [], [(16_384, 3 * 10**4)]),
    ("100 states, 16x16", [(2, 10**6)], [(8192, 1000)]),
    ("5000 states, 8x8", [(2, 10**6)], []),
    ("10 states, 100x100", [(1, 20_000)], []),
]  # fmt: skip


def cases(args):
    for name, on_cpu, on_gpu in CASES:
        for seeds, steps in on_gpu if args.gpu else on_cpu:
            labels = {"game": name, "seeds": seeds, "steps": steps}
            yield labels, partial(_row, name, seeds, steps)


def _row(name, seeds, steps):
    experiment = _experiment(name)
    result = swept(experiment, seeds, steps)
    errors = result.metrics.value_error.mean("seed", skipna=False).values
    too_short = steps < experiment.env.reward[..., 0].size  # to try each pair of actions
    assert errors[-1] <= (np.inf if too_short else errors[0] + 1e-6), "it did not learn"
    timings = result.timings
    return {
        "updates a second": timings.updates_per_second,
        "evaluation / training": timings.evaluate_seconds / timings.train_seconds,
        "compile, s": timings.compile_seconds,
    }


def _experiment(name):
    if name == "soccer, littman, random":
        return jm.preset("littman", "soccer", opponent="random")
    if " states" in name:
        states, actions = int(name.split()[0]), int(name.rpartition("x")[2])
        return jm.Experiment(random_game(0, states, actions, actions))
    return jm.Experiment(jm.make(name.replace(" ", "-")))
