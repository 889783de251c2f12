"""Train every built-in learner on every listed game and preset, and on corridors. None may fail.

`python -m scripts.check_finite` takes a few minutes.
"""

import itertools
import sys

import jaxmarl_minimax as jm
from jaxmarl_minimax.catalogue import GAMES
from scripts.hard_games import corridor

TABULAR = "minimax-q", "q-learning", "joint-action", "wolf-phc"

games = {name: jm.make(name) for name in GAMES}
games = {name: game for name, game in games.items() if isinstance(game, jm.MarkovGame)}
games["soccer, discount 1"] = jm.make("soccer", discount=1)
for length, discount in itertools.product([50, 200, 1000], [0.5, 0.9, 0.99, 1]):
    games[f"corridor of {length}, discount {discount}"] = corridor(
        [0] * (length - 1) + [1], discount
    )

failed = runs = 0
for name, game in games.items():
    cases = [(*x, 8, 10**6) for x in itertools.product(["default", "classic", "littman"], TABULAR)]
    cases += [("default", "nash-vi", 2, 10**6), ("default", "minimax-dqn", 1, 500)]
    for preset, learner, seeds, steps in cases:
        experiment = jm.preset(preset, game, learner=learner)
        lost = len(jm.sweep(experiment, seeds, steps, points=3, progress=False).failed_runs)
        failed, runs = failed + lost, runs + seeds
        if lost:
            print(f"{name}, {learner}, {preset}: {lost} of {seeds} failed", flush=True)
print(f"{failed} of {runs:,} runs failed")
sys.exit(failed > 0)
