"""`solve_game` and `solve`, beside OpenSpiel's `value_iteration`, which needs cvxpy and ecos."""

import functools
import json
import tempfile

import jax
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.peer_solvers import installed
from scripts.benchmark.timing import run_python, timed

# Each game's discount, and the tolerance: `value_iteration` stops once no value moves by this much.
# We ask as much or more. Soccer needs a discount, which the peer gets as a factor on transitions.
GAMES = {
    "markov_soccer(horizon=100000)": (0.9, 1e-3),
    "oshi_zumo(coins=10,size=3)": (1, 1e-6),
    "goofspiel(num_cards=4)": (1, 1e-6),
}
PEER = """
import json, sys, time
import pyspiel
from open_spiel.python.algorithms import value_iteration as peer

name, discount, tolerance = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
sys.setrecursionlimit(10**5)  # it lists states depth first, which also needs the long horizon
initialise = peer._initialize_maps

def discounted(states, values, transitions):
    initialise(states, values, transitions)
    for key, row in transitions.items():
        transitions[key] = [(x, p if states[x].is_terminal() else p * discount) for x, p in row]

if discount < 1:
    peer._initialize_maps = discounted
start = time.perf_counter()
values = peer.value_iteration(pyspiel.load_game(name), -1, tolerance, cyclic_game=True)
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "values": {key: float(x) for key, x in values.items()}}))
"""


def measure(args):
    if not installed("pyspiel", "cvxpy", "ecos"):
        print("Skipped; run: pip install '.[bench]'")
        return
    for name, (discount, tolerance) in GAMES.items():
        with jax.enable_x64(True):
            game = jm.make(f"openspiel:{name}", discount=discount)
            solve = functools.partial(jm.solve_game, tolerance=tolerance)
            solution, _, solving = timed(solve, game)
        with tempfile.TemporaryDirectory() as empty:
            peer, peer_command = _run(["-c", PEER, name, str(discount), str(tolerance)], empty)
            line = f"-m jaxmarl_minimax solve openspiel:{name} --discount {discount} --json".split()
            (_, first), (answer, second) = (_run(line, empty) for _ in range(2))
        theirs = [peer["values"][state] for state in game.names.states]
        for ours in (solution.values, answer["values"]):
            np.testing.assert_allclose(ours, theirs, atol=10 * tolerance)
        yield {
            "game": name,
            "states": len(theirs),
            "value_iteration, seconds": peer["seconds"],
            "solve_game, milliseconds": 1e3 * solving,
            "times faster, compiled": peer["seconds"] / solving,
            "times faster, first command": peer_command / first,
            "times faster, second command": peer_command / second,
        }


def _run(arguments, cache):
    output, seconds = run_python(arguments, cache)
    return json.loads(output.splitlines()[-1]), seconds
