"""Draw the README's animations: `python -m scripts.draw_readme RUNS OUT`.

RUNS holds the folders `thousand` and `chase`, as `train --out` wrote them.
"""

import sys
from pathlib import Path

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots


def thousand(result: jm.Result, path: Path) -> None:
    env = result.experiment(part="env")
    title = f"{env.agents:,} pursuers, one policy, local senses"
    plots.animate_pursuit(path, {title: (env, result.policy())})


def chase(result: jm.Result, path: Path) -> None:
    env = result.experiment(part="env")
    trained = {team: result.policy(player=team) for team in env.teams}
    panels = {
        "Pursuers trained in self-play": (env, trained),
        "Running straight at the same evader": (env, trained | {"pursuers": "scripted"}),
    }
    plots.animate_chase(path, panels)


if __name__ == "__main__":
    runs, out = map(Path, sys.argv[1:])
    for draw in (thousand, chase):
        draw(jm.load(runs / draw.__name__), out / f"{draw.__name__}.gif")
