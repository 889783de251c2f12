"""`solve_game` and `solve`, beside OpenSpiel's `value_iteration`, which needs cvxpy and ecos."""

import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np

import jaxmarl_minimax as jm
from scripts.benchmark.timing import timed

# `value_iteration` has no discount, so these are games whose values settle without one.
GAMES = ["oshi_zumo(coins=5,size=2)", "oshi_zumo(coins=10,size=3)", "goofspiel(num_cards=4)"]
# It stops once no value moves by this much. We ask the same, and `solve` asks for more.
TOLERANCE = 1e-6
PEER = """
import json, sys, time
import pyspiel
from open_spiel.python.algorithms.value_iteration import value_iteration

start = time.perf_counter()
values = value_iteration(pyspiel.load_game(sys.argv[1]), -1, float(sys.argv[2]), cyclic_game=True)
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "values": {key: float(x) for key, x in values.items()}}))
"""


def measure(args):
    if not all(map(importlib.util.find_spec, ["pyspiel", "cvxpy", "ecos"])):
        print("Skipped; run: pip install '.[bench]'")
        return
    for name in GAMES:
        peer, peer_command = _run(["-c", PEER, name, str(TOLERANCE)])
        with jax.enable_x64(True):
            game, _, listing = timed(jm.make, f"openspiel:{name}")
            solve = functools.partial(jm.solve_game, tolerance=TOLERANCE)
            solution, _, solving = timed(solve, game)
        with tempfile.TemporaryDirectory() as empty:
            line = ["-m", "jaxmarl_minimax", "solve", f"openspiel:{name}", "--json"]
            (_, first), (answer, second) = (_run(line, XDG_CACHE_HOME=empty) for _ in range(2))
        theirs = [peer["values"][state] for state in game.names.states]
        for ours in (solution.values, answer["values"]):
            np.testing.assert_allclose(ours, theirs, atol=10 * TOLERANCE)
        yield {
            "game": name,
            "states": len(theirs),
            "value_iteration, seconds": peer["seconds"],
            "make, milliseconds": 1e3 * listing,
            "solve_game, milliseconds": 1e3 * solving,
            "times faster, compiled": peer["seconds"] / solving,
            "its command, seconds": peer_command,
            "times faster, first command": peer_command / first,
            "times faster, second command": peer_command / second,
        }


def _run(arguments, **variables):
    """A new Python process's JSON, and its seconds from start to exit."""
    inherited = {key: x for key, x in os.environ.items() if "COMPILATION_CACHE" not in key}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *arguments], env=inherited | variables)
    return json.loads(output.splitlines()[-1]), time.perf_counter() - start
