"""One state's stage game, from a game's functions or from its tables. It runs in a kernel."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, PyTree, Real

from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.kernels import Index, indices, read
from jaxmarl_minimax.solvers.bellman import Game

Legal = tuple[Bool[Array, "A"], Bool[Array, "B"]]
Lookup = Callable[[Int[Array, "*shape"]], Float[Array, "*shape"]]


class Moves(NamedTuple):
    """Some of the outcomes of each joint action in one state."""

    prob: Real[Array, "K A B"]
    reward: Real[Array, "K A B"]
    successor: Int[Array, "K A B"]
    terminal: Bool[Array, "K A B"]


class Stage(NamedTuple):
    """All that is known of one state, with its chance of being the first.

    The outcomes come in parts, since stacking them would take them out of registers.
    """

    number: Int[Array, ""]
    moves: list[Moves]
    legal: Legal
    initial: Real[Array, ""]
    discount: Real[Array, ""]

    def payoffs(self, value_of: Lookup) -> Float[Array, "A B"]:
        """The expected reward and discounted next value. Those of illegal actions are arbitrary."""

        def expected(moves: Moves) -> Float[Array, "A B"]:
            following = jnp.where(moves.terminal, 0, value_of(moves.successor))
            worth = moves.reward + jnp.float64(self.discount) * following
            return jnp.where(moves.prob > 0, moves.prob * worth, 0).sum(0)

        # Near discount 1, even float32's rounding of a probability would grow into a visible error.
        return sum(map(expected, self.moves)) / self.total_probability()

    def total_probability(self) -> Float[Array, "A B"]:
        return jnp.asarray(sum(jnp.float64(moves.prob).sum(0) for moves in self.moves))

    def jointly_legal(self) -> Bool[Array, "A B"]:
        return self.legal[0][:, None] & self.legal[1][None, :]


@runtime_checkable
class Stages(Protocol):
    """A game, as the sweeps see it."""

    @property
    def count(self) -> int: ...
    @property
    def discount(self) -> Float[Array, ""]: ...
    def at(self, number: Index) -> Stage: ...


def for_each_joint_action(function: Callable[[Index, Index], PyTree], legal: Legal) -> PyTree:
    """Its results, with leading axes `[A, B]`."""
    jointly = jax.vmap(jax.vmap(function, (None, 0)), (0, None))
    return jointly(*(indices(len(mask)) for mask in legal))


def shapes_of(stages: Stages) -> Stage:
    return jax.eval_shape(lambda game: game.at(jnp.int32(0)), stages)


def outcome_count(stages: Stages) -> int:
    """Of one state."""
    return sum(moves.prob.size for moves in shapes_of(stages).moves)


@frozen
class Functions:
    """A `NumberedGame`. Its code runs in the caller's precision, and not in a kernel's 64 bits."""

    game: NumberedGame
    discount: Float[Array, ""]
    count: int = static()
    x64: bool = static()

    @classmethod
    def of(cls, game: NumberedGame) -> "Functions":
        discount = jnp.asarray(game.discount, float)
        arrays = jax.tree.map(jnp.asarray, game)
        return cls(arrays, discount, int(game.state_count), jax.enable_x64.value)

    def at(self, number: Index) -> Stage:
        with jax.enable_x64(self.x64):
            game, state = self.game, self.game.state_at(number)

            def moves(row: Index, col: Index) -> list[tuple[Array, ...]]:
                return [
                    tuple(map(jnp.asarray, (p, x.reward, game.number(x.state), x.terminated)))
                    for p, x in game.outcomes(state, row, col)
                ]

            rows, cols = (jnp.asarray(x, bool) for x in game.legal(state))
            found = for_each_joint_action(moves, (rows, cols))
            parts = [Moves(*(x[None] for x in part)) for part in found]
            initial = jnp.asarray(game.start_probability(state))
            return Stage(
                jnp.asarray(game.number(state)), parts, (rows, cols), initial, self.discount
            )


@frozen
class Tables:
    """A `MarkovGame`, with each state's outcomes first, so that a row of payoffs is a vector."""

    moves: tuple[Array, ...]
    legal: tuple[Bool[Array, "S A"], Bool[Array, "S B"]]
    initial: Float[Array, "S"]
    discount: Float[Array, ""]

    @staticmethod
    @jax.jit
    def of(game: Game, order: Int[Array, "S"] | None = None) -> "Tables":
        """With its states in `order`, if that is given."""
        successor = (
            game.successor
            if order is None
            else jnp.argsort(order).astype(order.dtype)[game.successor]
        )
        moves = (jnp.moveaxis(x, -1, 1) for x in (game.prob, game.reward, successor, game.terminal))
        tables = tuple(moves), (game.row_legal, game.col_legal), game.initial
        ordered = jax.tree.map(lambda x: x if order is None else x[order], tables)
        return Tables(ordered[0], ordered[1], ordered[2], game.discount.astype(game.reward.dtype))

    @property
    def count(self) -> int:
        return len(self.initial)

    def at(self, number: Index) -> Stage:
        moves, legal, initial = jax.tree.map(
            lambda table: read(table, number), (self.moves, self.legal, self.initial)
        )
        return Stage(number, [Moves(*moves)], legal, initial, self.discount)
