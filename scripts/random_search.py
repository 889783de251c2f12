"""A random search over Minimax-Q's settings, with a metric of your own and TensorBoard.

It needs `pip install tensorboardX`, and no network. View it with `tensorboard --logdir runs/logs`.
"""

from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

import jaxmarl_minimax as jm


def q_error(run):
    """The mean distance from the learner's Q-values to the exact ones."""
    return abs(run.tables.q - run.solution.q).mean()


def tensorboard(folder):
    """A callback that logs each run's curves, as soon as its batch has finished."""

    def log(curves):
        for seed in curves.seed.values:
            run = curves.sel(seed=seed)
            with SummaryWriter(str(folder / f"point-{run.point.item()}-seed-{seed}")) as writer:
                for name in ("nash_conv", "q_error"):
                    for step, value in run[name].to_series().items():
                        writer.add_scalar(name, value, step)

    return log


def search(game, folder, trials=24, seeds=8, steps=500_000):
    rng = np.random.default_rng(0)
    settings = [
        {"learner.exploration": rng.uniform(0.05, 1), "learner.step_size": 10 ** rng.uniform(-3, 0)}
        for _ in range(trials)
    ]
    experiment = jm.Experiment(game, metrics={"q_error": q_error})
    log = tensorboard(folder / "logs")
    result = jm.sweep(experiment, seeds, steps, grid=settings, callback=log, out=folder / "search")
    return jm.summarize(result.final.q_error).to_dataframe().sort_values("estimate")


if __name__ == "__main__":
    print(search(jm.make("soccer"), Path("runs")))
