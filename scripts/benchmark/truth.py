"""`solve_game` and `exploitability`: with tables and without, with cycles and without."""

from functools import partial

import jaxmarl_minimax as jm
from scripts.benchmark.timing import timed
from scripts.hard_games import slippery_pursuit

GAMES = {
    "soccer": partial(jm.make, "soccer"),
    "soccer, 9x11": partial(jm.make, "soccer", rows=9, cols=11),
    "soccer, discount 0.999": partial(jm.make, "soccer", discount=0.999),
    "soccer, discount 1": partial(jm.make, "soccer", discount=1),
    "oshi-zumo, 13 coins": partial(jm.make, "oshi-zumo", coins=13),
    "slippery pursuit, 7x7": partial(slippery_pursuit, 7),
    "random, 5x5": partial(jm.make, "random", states=70_000, rows=5, cols=5),
    "goofspiel, acyclic": partial(jm.make, "goofspiel"),
    "goofspiel, 7 cards, acyclic": partial(jm.make, "goofspiel", cards=7),
    "large-soccer, 4x5, no tables": partial(jm.make, "large-soccer", rows=4, cols=5, discount=0.9),
    "large-soccer, 9x11, no tables": partial(
        jm.make, "large-soccer", rows=9, cols=11, discount=0.9
    ),
}


def cases(args):
    for name, make in GAMES.items():
        yield {"game": name}, partial(_row, make)


def _row(make):
    game = make()
    solution, first, solving = timed(partial(jm.solve_game, progress=False), game)
    score = partial(jm.exploitability, solution=solution, progress=False)
    exploitability, _, scoring = timed(score, game, solution.row)
    assert max(exploitability, solution.gap) < 1e-5, "it was not solved"
    return {
        "states": (states := len(solution.values)),
        "iterations": int(solution.iterations),
        "`solve_game`, ms": 1e3 * solving,
        "µs a state": 1e6 * solving / states,
        "`exploitability`, ms": 1e3 * scoring,
        "compile, s": first - solving,
    }
