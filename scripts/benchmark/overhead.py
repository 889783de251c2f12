"""What a sweep's progress, checkpoints and results folder add to the bare compiled loop."""

import tempfile
from functools import partial

import jax
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.timing import once

# Each game's seeds and steps: on one core, then on a GPU.
CASES = [
    ("matching-pennies", (16_384, 2000), (2**20, 10**5)),
    ("soccer", (24, 10**6), (4096, 10**7)),
]
CHECKPOINT_SECONDS = 1  # far more often than by default, so that a short run saves some


def cases(args):
    for game, on_cpu, on_gpu in CASES:
        seeds, steps = on_gpu if args.gpu else on_cpu
        yield {"game": game, "seeds": seeds, "steps": steps}, partial(_row, game, seeds, steps)


def _row(game, seeds, steps):
    """Both are compiled first."""
    experiment = jm.Experiment(jm.make(game))
    keys = jax.vmap(jax.random.key)(np.arange(seeds))
    train = jax.jit(jax.vmap(partial(jm.train, steps=steps), (0, None)))
    train = train.lower(keys, experiment).compile()
    sweep = partial(jm.sweep, experiment, seeds, progress=False)
    sweep(steps // 100)
    bare, loop_seconds = once(train, keys, experiment)
    with tempfile.TemporaryDirectory() as out:
        stored, seconds = once(
            partial(sweep, out=out, checkpoint_seconds=CHECKPOINT_SECONDS), steps
        )
    curves = bare.metrics["exploitability"], stored.metrics.exploitability.values
    np.testing.assert_allclose(*(x.mean(0) for x in curves), rtol=0.2, atol=1e-3)
    return {
        "`vmap` of `train`, s": loop_seconds,
        "`sweep` to a folder, s": seconds,
        "ratio": seconds / loop_seconds,
    }
