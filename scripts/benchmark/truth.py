"""`solve_game` and `exploitability`."""

import functools

import jaxmarl_minimax as jm
from jaxmarl_minimax.envs.standard_games import random_game
from scripts.benchmark.timing import timed
from scripts.hard_games import slippery_pursuit


def measure(args):
    games = {
        "soccer": jm.make("soccer"),
        "soccer, discount 0.999": jm.make("soccer", discount=0.999),
        "soccer, 8x10": jm.make("soccer", rows=8, cols=10),
        "soccer, discount 1": jm.make("soccer", discount=1),
        "soccer, 6x8, discount 1": jm.make("soccer", rows=6, cols=8, discount=1),
        "oshi-zumo, 20 coins": jm.make("oshi-zumo", coins=20),
        "slippery pursuit, 7x7": slippery_pursuit(7),
        "goofspiel": jm.make("goofspiel"),
        "100,000 random states, 5x5": random_game(0, 100_000, 5, 5),
    }
    for name, game in games.items():
        solution, first, solving = timed(jm.solve_game, game)
        score = functools.partial(jm.exploitability, solution=solution)
        exploitability, _, scoring = timed(score, game, solution.row)
        assert exploitability < 1e-5, f"{name} was not solved"
        yield {
            "game": name,
            "iterations": int(solution.iterations),
            "gap": f"{solution.gap:.0e}",
            "solve_game, milliseconds": 1e3 * solving,
            "exploitability, milliseconds": 1e3 * scoring,
            "compile, seconds": first - solving,
        }
