"""How two policies fare against each other, from the game's tables and not from sampled play."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float

from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.pytree import frozen
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Backup, Game, Values
from jaxmarl_minimax.solvers.response import as_policy


@frozen
class Score:
    """One game's prospects for the row player. They are NaN if play may go on for ever.

    Attributes:
        value: Its expected discounted payoff.
        win: The chance that the game ends on a positive reward.
        loss: The chance that it ends on a negative one.
        length: The expected number of steps.
    """

    value: Float[Array, "*batch"]
    win: Float[Array, "*batch"]
    loss: Float[Array, "*batch"]
    length: Float[Array, "*batch"]

    @property
    def draw(self) -> Float[Array, "*batch"]:
        return jnp.maximum(1 - self.win - self.loss, 0)

    @property
    def percent_won(self) -> Float[Array, "*batch"]:
        """Of the games decided; NaN if none is."""
        return 100 * self.win / (self.win + self.loss)

    def games_decided(self, steps: int) -> Float[Array, "*batch"]:
        """How many games are won or lost in a long match of this many steps."""
        return steps * (self.win + self.loss) / self.length


def match(game: Game, row: ArrayLike | Sequence[Any], col: ArrayLike | Sequence[Any]) -> Score:
    """Play `row` against `col`, calling a draw after each step with probability 1 - discount.

    Leading axes broadcast, so `match(game, rows[:, None], cols)` is a cross-play table.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> match(jm.make("rock-paper-scissors"), [1, 0, 0], [0.5, 0.125, 0.375]).percent_won.item()
        75.0
    """
    bellman.check_game(game)
    row, col = as_policy("row", row, game.row_legal), as_policy("col", col, game.col_legal)
    return Score(*_match(game, row, col))


@jax.jit
def _match(game: Game, row: Array, col: Array) -> Sequence[Array]:
    shape = jnp.broadcast_shapes(row.shape[:-2], col.shape[:-2])
    row, col = (x.reshape((1,) * (len(shape) + 2 - x.ndim) + x.shape) for x in (row, col))
    # Each figure is the pair's value in the same game with other rewards.
    wins, losses = (game.terminal & (sign * game.reward > 0) for sign in (1, -1))
    rewards = game.reward, wins, losses, jnp.ones_like(game.reward)
    joints = [bellman.shared_backup(game, reward) for reward in rewards]
    totals = jnp.vectorize(
        lambda row, col: tuple(_total(game, joint, row, col) for joint in joints),
        signature="(s,a),(s,b)->(),(),(),()",
    )
    return totals(row, col)


@array_kernel
def _total(game: Game, joint: Backup, row: Array, col: Array) -> Float[Array, ""]:
    backup = joint.played(row, col)

    def improve(values: Values, _: Array) -> tuple[Values, Values, Array]:
        improved = backup(values)
        return improved, improved, jnp.abs(improved - values).max()

    zeros, tolerance = jnp.zeros(len(row), jnp.float64), bellman.default_tolerance(game)
    _, point = bellman.iterate(
        improve, zeros, backup, game.discount, tolerance, bellman.MAX_ITERATIONS
    )
    return bellman.start_value(game, point.values)
