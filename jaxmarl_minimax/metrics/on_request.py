"""Exact metrics of a game with no tables, which are too slow to record unless asked for."""

from collections.abc import Iterable

from jax import Array
from jaxtyping import Float, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.metrics.snapshot import Metric, Snapshot
from jaxmarl_minimax.solvers import equilibrium
from jaxmarl_minimax.solvers.certificate import Side
from jaxmarl_minimax.solvers.gauss_seidel.driver import check_solvable

TOLERANCE = 1e-5  # as for the curves of a Markov game


def exploitability(run: Snapshot) -> Float[Array, ""]:
    return _of_side(run, "row" if run.player == "row" else "col")


def opponent_exploitability(run: Snapshot) -> Float[Array, ""]:
    return _of_side(run, "col" if run.player == "row" else "row")


def _of_side(run: Snapshot, side: Side) -> Float[Array, ""]:
    return equilibrium.exploitability(run.env, run.policies[side], player=side, tolerance=TOLERANCE)


METRICS: dict[str, Metric] = {x.__name__: x for x in (exploitability, opponent_exploitability)}


def requested(names: Iterable[tuple[str, str]], env: PyTree) -> dict[str, Metric]:
    """From pairs of a curve's name and a metric's. A Markov game has these curves already."""
    found = {}
    for name, metric in names:
        checks.check_choice("metric", metric, METRICS)
        if not isinstance(env, MarkovGame) or name != metric:
            found[name] = METRICS[metric]
    if found and not isinstance(env, MarkovGame):
        check_solvable(env, traced=True)
    return found
