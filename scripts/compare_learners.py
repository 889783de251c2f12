"""Every learner's exact exploitability on every tabular game of the catalogue, in self-play.

`python -m scripts.compare_learners` takes about ten minutes. It draws docs/learners.png, and prints
the table of docs/learners.md.
"""

import functools
import time

import jax
import numpy as np
import xarray
from matplotlib.colors import TABLEAU_COLORS

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.catalogue import GAMES
from jaxmarl_minimax.learners.catalogue import LEARNERS
from scripts.benchmark.publish import DOCS
from scripts.benchmark.timing import print_rows

JOINT_ACTIONS = np.geomspace(10**4, 10**6, 7).round().astype(int)
TABULAR_SEEDS, DEEP_SEEDS = 8, 3
FLOOR = 1e-4  # of the logarithmic axes
STYLES = {
    name: {"color": colour, "linestyle": "--" if isinstance(kind(), jm.Agent) else "-"}
    for (name, kind), colour in zip(LEARNERS.items(), TABLEAU_COLORS, strict=False)
}

prepare, init, advance, evaluate = (
    jax.jit(getattr(jm.Experiment, name)) for name in ("prepare", "init", "advance", "evaluate")
)


def curves(game, learner):
    """Exploitability, and the CPU seconds of training alone, by seed and evaluation."""
    experiment, deep = jm.Experiment(game, learner), isinstance(learner, jm.Agent)
    stops = np.int32(JOINT_ACTIONS // (learner.parallel if deep else 1))
    context, found = prepare(experiment), []
    play = functools.partial(advance, experiment, context)
    for seed in range(DEEP_SEEDS if deep else TABULAR_SEEDS):
        run, step, seconds = init(experiment, context, jax.random.key(seed)), np.int32(0), 0.0
        for stop in stops:
            jax.block_until_ready(play(run, clock := jm.Clock(step, stops[-1]), step))  # compiles
            start = time.process_time()
            run, step = jax.block_until_ready(play(run, clock, stop)), stop
            seconds += time.process_time() - start
            run, metrics = evaluate(experiment, context, run)
            found.append((metrics["exploitability"].item(), seconds))
    by_seed = np.reshape(found, (-1, len(stops), 2))
    values = xarray.DataArray(by_seed[..., 0], dims=("seed", "evaluation"))
    return jm.summarize(values).assign(seconds=("evaluation", by_seed[..., 1].mean(0)))


def draw(results):
    with plots.figure(DOCS / "learners.png", size=(12, 9.5)) as drawing:
        panels = drawing.subplots(4, 4).reshape(-1, 2)
        for (game, by_learner), pair in zip(results.items(), panels, strict=True):
            for name, curve in by_learner.items():
                mean, low, high = (curve[x].clip(FLOOR) for x in ("estimate", "low", "high"))
                for axes, x in zip(pair, (JOINT_ACTIONS, curve.seconds), strict=True):
                    (line,) = axes.loglog(x, mean, label=name, **STYLES[name])
                    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, lw=0)
            pair[0].set(title=game, xlabel="Joint actions", ylabel="Exploitability")
            pair[1].set(title=game, xlabel="CPU seconds a seed")
        drawing.legend(*pair[0].get_legend_handles_labels(), loc="outside upper center", ncols=8)


def cell(curve):
    last = curve.isel(evaluation=-1)
    return f"{last.estimate:.3f} ± {(last.high - last.low) / 2:.3f}"


def main():
    games = {name: jm.make(name) for name in GAMES}
    results = {}
    for name, game in games.items():
        if isinstance(game, jm.MarkovGame):
            results[name] = {x: curves(game, kind()) for x, kind in LEARNERS.items()}
    draw(results)
    rows = [{"game": game} | {x: cell(y) for x, y in row.items()} for game, row in results.items()]
    seconds = {x: curve.seconds[-1].item() for x, curve in results["soccer"].items()}
    print_rows([*rows, {"game": "CPU seconds a seed, on soccer"} | seconds])


if __name__ == "__main__":
    main()
