"""`solve_game` and `exploitability`."""

import functools

import jaxmarl_minimax as jm
from scripts.benchmark.timing import timed
from scripts.oracles import random_game


def measure(args):
    games = {
        "soccer": jm.make("soccer"),
        "soccer, discount 0.99": jm.make("soccer", discount=0.99),
        "soccer, 8x10": jm.make("soccer", rows=8, cols=10),
        "10,000 random states, 5x5": random_game(0, 10_000, 5, 5),
    }
    for name, game in games.items():
        solution, first, solving = timed(jm.solve_game, game)
        score = functools.partial(jm.exploitability, solution=solution)
        exploitability, _, scoring = timed(score, game, solution.row)
        assert exploitability < 1e-5, f"{name} was not solved"
        yield {
            "game": name,
            "solve_game, milliseconds": 1e3 * solving,
            "exploitability, milliseconds": 1e3 * scoring,
            "compile, seconds": first - solving,
        }
