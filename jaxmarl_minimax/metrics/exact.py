"""Scoring a learner against a Markov game's exact solution."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.equilibrium import shortfall, solve_game
from jaxmarl_minimax.solvers.mdp import Search
from jaxmarl_minimax.solvers.response import respond
from jaxmarl_minimax.solvers.shapley import iterate_values

AXES: dict[str, tuple[str, ...]] = {
    "start_policy": ("action",),
    "opponent_start_policy": ("opponent_action",),
}
_CURVE_TOLERANCE = 1e-5


class Values(NamedTuple):
    """A game's value from the start, and from each state."""

    value: Float[Array, ""]
    values: Float[Array, "S"]


def solve(game: MarkovGame, slow: bool) -> Values:
    """Unless play `may_be_slow`, the iteration's own error bound is proof enough."""
    if game.reward.dtype.itemsize > jnp.result_type(float).itemsize:
        raise ValueError("this game is float64: train it inside jax.enable_x64(True) too")
    if not slow:
        return _iterated(game)
    solution = solve_game(game)
    return Values(solution.value, solution.values)


@array_kernel
def _iterated(game: MarkovGame) -> Values:
    backup, tolerance = bellman.Backup.of(game, game.reward), bellman.checked_tolerance(game)
    values = iterate_values(game, backup, tolerance, bellman.MAX_ITERATIONS).values
    return Values(
        *(x.astype(game.reward.dtype) for x in (bellman.start_value(game, values), values))
    )


def score(
    game: MarkovGame,
    slow: bool,
    exact: Values,
    policies: dict[str, Array],
    values: Float[Array, "S"],
    worst_case: Float[Array, "S"],
) -> tuple[Float[Array, "S"], dict[str, Array]]:
    """The policy's worst-case values, found by starting from the last ones, and the metrics."""
    search = Search(worst_case, _CURVE_TOLERANCE, bellman.MAX_ITERATIONS)
    response, start = respond(game, policies["row"], "row", search, slow), jnp.argmax(game.initial)
    errors, finite = jnp.abs(values - exact.values), jnp.isfinite(exact.values)
    return response.values, {
        "exploitability": shortfall(exact.value, response, "row"),
        "value": (game.initial * values).sum(),
        "value_error": (errors / len(errors)).sum(where=finite) / finite.mean(),
        "start_policy": policies["row"][start],
        "opponent_start_policy": policies["col"][start],
    }
