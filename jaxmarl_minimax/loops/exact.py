"""Scoring a learner against a Markov game's exact solution."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.solvers.response import best_response, shortfall
from jaxmarl_minimax.solvers.shapley import GameSolution, solve_game

AXES: dict[str, tuple[str, ...]] = {
    "start_policy": ("action",),
    "opponent_start_policy": ("opponent_action",),
}
_CURVE_TOLERANCE = 1e-5


def solve(game: MarkovGame) -> GameSolution:
    if game.reward.dtype.itemsize > jnp.result_type(float).itemsize:
        raise ValueError("this game is float64: train it inside jax.enable_x64(True) too")
    return solve_game(game)


def score(
    game: MarkovGame,
    exact: GameSolution,
    policies: dict[str, Array],
    values: Float[Array, "S"],
    worst_case: Float[Array, "S"],
) -> tuple[Float[Array, "S"], dict[str, Array]]:
    """The policy's worst-case values, found by starting from the last ones, and the metrics."""
    response = best_response(game, policies["row"], start=worst_case, tolerance=_CURVE_TOLERANCE)
    start = jnp.argmax(game.initial)
    return response.values, {
        "exploitability": shortfall(exact, response, "row"),
        "value": (game.initial * values).sum(),
        "value_error": jnp.abs(values - exact.values).mean(),
        "start_policy": policies["row"][start],
        "opponent_start_policy": policies["col"][start],
    }
