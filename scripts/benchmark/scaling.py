"""Minimax-Q over games and seed counts, through `sweep` and through `vmap` of `train`."""

import functools

import jax
import numpy as np

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from scripts.benchmark.timing import timed

# Each case's seeds and steps: on one core, then on a GPU.
CASES = [
    ("matching pennies", [(1, 10**6), (65_536, 200)], [(4096, 10**6), (2**20, 10**5)]),
    ("soccer, littman, random", [(1, 10**6), (1024, 10**4)],
     [(32, 10**5), (4096, 10**6), (32_768, 10**6)]),
    ("soccer", [(8, 10**6)], [(32_768, 300_000)]),
    ("100 states, 2x2", [(16, 10**5)], [(65_536, 10**5)]),
    ("100 states, 4x4", [(16, 10**5)], [(32_768, 10**5)]),
    ("100 states, 8x8", [(8, 10**5)], [(16_384, 3 * 10**4)]),
    ("100 states, 16x16", [(2, 10**5)], [(8192, 1000)]),
    ("5000 states, 8x8", [(2, 10**6)], []),
    ("10 states, 100x100", [(1, 20_000)], []),
    ("10 states, 200x200", [(1, 20_000)], []),
]  # fmt: skip


def measure(args):
    for name, on_cpu, on_gpu in CASES:
        experiment = _experiment(name)
        for seeds, steps in on_gpu if args.gpu else on_cpu:
            result = jm.sweep(experiment, seeds, steps, progress=False)
            errors = result.metrics.value_error.mean("seed", skipna=False).values
            too_short = steps < experiment.env.reward[..., 0].size  # to try each pair of actions
            assert errors[-1] <= (np.inf if too_short else errors[0] + 1e-6), (
                f"{name} did not learn"
            )
            timings = result.timings
            yield {
                "game": name,
                "seeds": seeds,
                "steps": steps,
                "updates a second": timings.updates_per_second,
                "evaluation / training": timings.evaluate_seconds / timings.train_seconds,
                "compile, seconds": timings.compile_seconds,
            } | ({} if args.gpu else {"by vmap of train": _by_vmap(experiment, result)})


def _by_vmap(experiment, result):
    """Updates a second, with the exact solution and one evaluation counted in."""
    keys = jax.vmap(jax.random.key)(result.metrics.seed.values)
    train = functools.partial(jm.train, steps=result.settings["steps"], points=1)
    runs, _, seconds = timed(jax.jit(jax.vmap(train, (0, None))), keys, experiment)
    np.testing.assert_allclose(
        runs.metrics["value_error"].mean(), result.final.value_error.mean(), 0.2, 1e-6
    )
    return result.timings.updates / seconds


def _experiment(name):
    if name == "soccer, littman, random":
        return jm.preset("littman", "soccer", opponent="random")
    if " states" in name:
        states, actions = int(name.split()[0]), int(name.rpartition("x")[2])
        return jm.Experiment(random_game(0, states, actions, actions))
    return jm.Experiment(jm.make(name.replace(" ", "-")))
