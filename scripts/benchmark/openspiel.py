"""`solve_game` and `solve`, beside OpenSpiel's `value_iteration`, which needs cvxpy and ecos."""

import json
import sys
import tempfile
from functools import partial

import jax
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.peer_solvers import installed
from scripts.benchmark.timing import command_line, run, timed

# Each game's discount, and the tolerance: `value_iteration` stops once no value moves by this much.
# We ask as much or more. Soccer needs a discount, which the peer gets as a factor on transitions.
GAMES = {
    "markov_soccer(horizon=100000)": (0.9, 1e-3),
    "oshi_zumo(coins=10,size=3)": (1, 1e-6),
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
start = time.process_time()
values = peer.value_iteration(pyspiel.load_game(name), -1, tolerance, cyclic_game=True)
seconds = time.process_time() - start
print(json.dumps({"seconds": seconds, "values": {key: float(x) for key, x in values.items()}}))
"""


def cases(args):
    if not args.gpu and installed("pyspiel", "cvxpy", "ecos"):
        for name, settings in GAMES.items():
            yield {"game": f"`{name}`"}, partial(_row, name, *settings, args.cores)


def _row(name, discount, tolerance, cores):
    with jax.enable_x64(True):
        game = jm.make(f"openspiel:{name}", discount=discount)
        solution, _, solving = timed(partial(jm.solve_game, tolerance=tolerance), game)
    theirs = run([sys.executable, "-c", PEER, name, str(discount), str(tolerance)], cores)
    with tempfile.TemporaryDirectory() as empty:
        line = command_line(f"solve openspiel:{name} --discount {discount} --json")
        cold, warm = (run(line, cores, empty) for _ in range(2))
    peer, answer = (json.loads(x.output.splitlines()[-1]) for x in (theirs, warm))
    values = [peer["values"][state] for state in game.names.states]
    for ours in (solution.values, answer["values"]):
        np.testing.assert_allclose(ours, values, atol=10 * tolerance)
    return {
        "states": len(values),
        "`value_iteration`, s": peer["seconds"],
        "`solve_game`, ms": 1e3 * solving,
        "times faster, compiled": peer["seconds"] / solving,
        "as a cold command": theirs.seconds / cold.seconds,
        "as a warm command": theirs.seconds / warm.seconds,
    }
