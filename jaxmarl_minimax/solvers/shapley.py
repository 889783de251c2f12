"""The exact solution of a Markov game."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax import checks
from jaxmarl_minimax.kernels import kernel
from jaxmarl_minimax.pytree import frozen
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Backup, Game, Values
from jaxmarl_minimax.solvers.matrix import solve_legal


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

    It works in float64, and rounds the answer to the game's own precision.

    Args:
        game: A `MarkovGame`.
        tolerance: The error allowed in any value, as a share of the largest value or reward. By
            default 1e-7 for a float32 game and 1e-10 for a float64 one.
        max_iterations: When to give up, and report that it has not converged.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> game = jm.MarkovGame.from_matrix([[4, 1], [1, 2]], repeated=True, discount=0.5)
        >>> round(solve_game(game).value.item(), 5)
        3.5
    """
    tolerance = bellman.default_tolerance(game) if tolerance is None else tolerance
    checks.check_number("tolerance", tolerance, 0)
    checks.check_number("max_iterations", max_iterations, 1, checks.LARGEST_COUNT)
    return _shapley(game, tolerance, max_iterations)


_solve_states = jax.vmap(kernel(solve_legal))


@kernel
def _shapley(game: Game, tolerance: ArrayLike, max_iterations: ArrayLike) -> GameSolution:
    backup = Backup.of(game)

    def stage_games(values: Values) -> tuple[Array, Array, Array]:
        return jnp.moveaxis(backup(values), -1, 0), game.row_legal, game.col_legal

    def improve(values: Values) -> tuple[Values, Array]:
        improved = _solve_states(*stage_games(values)).value
        return improved, jnp.abs(improved - values).max()

    zeros = jnp.zeros(len(game.initial), jnp.float64)
    point = bellman.iterate(improve, zeros, backup, game.discount, tolerance, max_iterations)
    q, *masks = stage_games(point.values)
    final = _solve_states(q, *masks)
    value = (bellman.normalised(game.initial) * final.value).sum()
    answers = value, final.value, q, final.row, final.col, point.residual
    value, values, q, row, col, residual = (x.astype(game.reward.dtype) for x in answers)
    return GameSolution(value, values, q, row, col, residual, point.iterations, point.converged)
