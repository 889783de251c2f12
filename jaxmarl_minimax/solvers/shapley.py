"""The exact solution of a Markov game."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.sparse.linalg import bicgstab
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax import checks
from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.pytree import frozen
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Backup, Game, Values
from jaxmarl_minimax.solvers.matrix import solve_each_legal

# The iterations at which bursts of Newton's method start: ever rarer, in case they do not help.
_BURSTS = 16 * 16 ** np.arange(7, dtype=np.int32)
_BURST = 128
_DAMPING = 10
_KRYLOV_STEPS = 100


@frozen
class GameSolution:
    """An equilibrium of a Markov game. Unless `converged`, values and policies are all NaN.

    Attributes:
        value: The row player's expected discounted payoff, from the start distribution.
        values: The same from each state.
        q: The same after each joint action; 0 where that is illegal.
        row: The row player's maxmin policy.
        col: The column player's minmax policy.
        residual: The most that any value moved in the last iteration.
    """

    value: Float[Array, ""]
    values: Float[Array, "S"]
    q: Float[Array, "S A B"]
    row: Float[Array, "S A"]
    col: Float[Array, "S B"]
    residual: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


def solve_game(
    game: Game,
    *,
    tolerance: ArrayLike | None = None,
    max_iterations: ArrayLike = bellman.MAX_ITERATIONS,
) -> GameSolution:
    """Solve a game by Shapley's (1953) iteration: V(s) <- maxmin of r(s) + discount E[V(s')].

    Newton steps (Pollatschek and Avi-Itzhak 1969) speed it up. It works in float64,
    and rounds the answer to the game's own precision.

    Args:
        game: A `MarkovGame`.
        tolerance: The error allowed in any value, as a share of the largest value. By
            default 1e-7 for a float32 game and 1e-10 for a float64 one.
        max_iterations: When to give up, and report that it has not converged.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> game = jm.MarkovGame.from_matrix([[4, 1], [1, 2]], repeated=True, discount=0.5)
        >>> round(solve_game(game).value.item(), 5)
        3.5
    """
    bellman.check_game(game)
    tolerance = bellman.default_tolerance(game) if tolerance is None else tolerance
    checks.check_number("tolerance", tolerance, 0)
    checks.check_number("max_iterations", max_iterations, 1, checks.LARGEST_COUNT)
    return _shapley(game, tolerance, max_iterations)


class _Search(NamedTuple):
    """The next values to try, whether a Newton step gave them, and the best values so far."""

    guess: Values
    leapt: Bool[Array, ""]
    best: Values
    residual: Float[Array, ""]


@array_kernel
def _shapley(game: Game, tolerance: ArrayLike, max_iterations: ArrayLike) -> GameSolution:
    backup = Backup.of(game, game.reward)

    def stage_games(values: Values) -> tuple[Array, Array, Array]:
        return jnp.moveaxis(backup(values), -1, 0), game.row_legal, game.col_legal

    def improve(search: _Search, iteration: Array) -> tuple[_Search, Values, Array]:
        stages = solve_each_legal(*stage_games(search.guess))
        change = stages.value - search.guess
        residual = jnp.abs(change).max()
        # Newton's steps can cycle. Between bursts of them, Shapley's own steps go on from the best
        # values yet, and each cuts their residual by the discount at least.
        bold = (game.discount < 1) & ((iteration >= _BURSTS) & (iteration < _BURSTS + _BURST)).any()
        keep = search.leapt & ~(residual < search.residual)
        best = jnp.where(keep, search.best, stages.value)
        residual = jnp.where(keep, search.residual, residual)

        def leap() -> Values:
            moves = backup.played(stages.row, stages.col)._replace(reward=zeros)
            # Full steps overshoot, so look less far ahead while the residual is large.
            trust = 1 / (1 + _DAMPING * jnp.abs(change).max() / jnp.abs(best).max())
            step, _ = bicgstab(
                lambda x: x - trust * moves(x), change, tol=1e-4, maxiter=_KRYLOV_STEPS
            )
            return jnp.where(jnp.isfinite(step).all(), search.guess + step, best)

        return _Search(lax.cond(bold, leap, lambda: best), bold, best, residual), best, residual

    zeros = jnp.zeros(len(game.initial), jnp.float64)
    start = _Search(zeros, jnp.bool(False), zeros, jnp.float64(jnp.inf))
    _, point = bellman.iterate(improve, start, backup, game.discount, tolerance, max_iterations)
    q, *masks = stage_games(point.values)
    final = solve_each_legal(q, *masks)
    value = bellman.start_value(game, final.value)
    answers = final.value, q, final.row, final.col, point.residual
    values, q, row, col, residual = (x.astype(game.reward.dtype) for x in answers)
    return GameSolution(value, values, q, row, col, residual, point.iterations, point.converged)
