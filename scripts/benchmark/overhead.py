"""What a sweep's progress, checkpoints and results folder add to the bare compiled loop."""

import functools
import statistics
import tempfile
import time

import jax
import numpy as np

import jaxmarl_minimax as jm

ROUNDS, LONG_RUN = 3, 10**7  # a long run is timed once
# Each game's seeds and steps: on one core, then on a GPU. The last is long enough to be saved.
CASES = [
    ("matching-pennies", (65_536, 2000), (2**20, 10**5)),
    ("soccer", (32, 10**6), (4096, 10**6)),
    ("soccer", (32, 2 * 10**7), (4096, 10**7)),
]


def measure(args):
    for game, on_cpu, on_gpu in CASES:
        seeds, steps = on_gpu if args.gpu else on_cpu
        yield compare(game, seeds, steps, time.perf_counter if args.gpu else time.process_time)


def compare(game, seeds, steps, clock):
    """Both are compiled first, and then take turns."""
    experiment = jm.Experiment(jm.make(game))
    keys = jax.vmap(jax.random.key)(np.arange(seeds))
    train = jax.jit(jax.vmap(functools.partial(jm.train, steps=steps), (0, None)))
    train = train.lower(keys, experiment).compile()

    def bare():
        return np.asarray(train(keys, experiment).metrics["exploitability"])

    def swept():
        with tempfile.TemporaryDirectory() as out:
            return jm.sweep(experiment, seeds, steps, out=out).metrics.exploitability.values

    jm.sweep(experiment, seeds, min(steps, LONG_RUN // 10), progress=False)
    curves, seconds = None, {bare: [], swept: []}
    for run in [bare, swept] * (1 if steps >= LONG_RUN else ROUNDS):
        start, result = clock(), run()
        seconds[run].append(clock() - start)
        curves = result if curves is None else curves
        np.testing.assert_allclose(result.mean(0), curves.mean(0), rtol=0.2, atol=1e-3)
    loop, sweep = map(statistics.median, seconds.values())
    return {
        "game": game,
        "seeds": seeds,
        "steps": steps,
        "vmap of train, seconds": loop,
        "sweep to a folder, seconds": sweep,
        "ratio": sweep / loop,
    }
