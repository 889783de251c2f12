"""One state's stage game, from a game's functions or from its tables. It runs in a kernel."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, PyTree, Real

from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.kernels import Index, indices, read
from jaxmarl_minimax.solvers.bellman import Game

Legal = tuple[Bool[Array, "A"], Bool[Array, "B"]]
Lookup = Callable[[Int[Array, "*shape"]], Float[Array, "*shape"]]
Shape = tuple[int, int, int]  # A, B and K

_MOST_UNROLLED_OUTCOMES = 128  # more would be slow to compile


class Moves(NamedTuple):
    """Some outcomes of some joint actions in one state."""

    prob: Real[Array, "outcomes rows B"]
    reward: Real[Array, "outcomes rows B"]
    successor: Int[Array, "outcomes rows B"]
    terminal: Bool[Array, "outcomes rows B"]


@dataclasses.dataclass(frozen=True)
class Stage:
    """All that is known of one state.

    Attributes:
        number: What the game says that it is.
        initial: Its chance of being the first.
        moves: Those of one row action, or of all. They come in parts, since stacking them would
            take them out of registers.
    """

    number: Int[Array, ""]
    initial: Real[Array, ""]
    legal: Legal
    moves: Callable[[Index | None], list[Moves]]
    discount: Real[Array, ""]

    def payoffs(self, value_of: Lookup) -> Float[Array, "A B"]:
        """The expected reward and discounted next value; 0 where an action is illegal."""

        def expected(moves: Moves) -> Float[Array, "rows B"]:
            following = jnp.where(moves.terminal, 0, value_of(moves.successor))
            worth = moves.reward + jnp.float64(self.discount) * following
            return jnp.where(moves.prob > 0, moves.prob * worth, 0).sum(0)

        # Near discount 1, even float32's rounding of a probability would grow into a visible error.
        return self.where_legal(lambda x: sum(map(expected, x)) / total_probability(x), 0)

    def where_legal(self, function: Callable[[list[Moves]], PyTree], otherwise: PyTree) -> PyTree:
        """Tables `[A, B]`, given a function from some rows' moves to those rows."""
        rows, cols = self.legal
        parts = jax.eval_shape(lambda: self.moves(None))
        if sum(moves.prob.size for moves in parts) <= _MOST_UNROLLED_OUTCOMES:
            found = function(self.moves(None))
        else:

            def row(action: Index) -> PyTree:
                def computed() -> PyTree:
                    return jax.tree.map(lambda x: x[0], function(self.moves(action)))

                blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(computed))
                return lax.cond(read(rows, action), computed, lambda: blank)

            found = lax.map(row, indices(len(rows)))
        legal = rows[:, None] & cols[None, :]
        return jax.tree.map(lambda x, other: jnp.where(legal, x, other), found, otherwise)


def total_probability(parts: list[Moves]) -> Float[Array, "rows B"]:
    return jnp.asarray(sum(jnp.float64(moves.prob).sum(0) for moves in parts))


def stacked(parts: list[Moves]) -> Moves:
    return Moves._make(map(jnp.concatenate, zip(*parts, strict=True)))


def for_each_pair(
    function: Callable[[Index, Index], PyTree], rows: Int[Array, "m"], cols: Int[Array, "n"]
) -> PyTree:
    """Its results, with leading axes `[m, n]`."""
    return jax.vmap(jax.vmap(function, (None, 0)), (0, None))(rows, cols)


@runtime_checkable
class Stages(Protocol):
    """A game, as the sweeps see it."""

    @property
    def count(self) -> int: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def discount(self) -> Float[Array, ""]: ...
    def at(self, number: Index) -> Stage: ...


@frozen
class Functions:
    """A `NumberedGame`. Its code runs in the caller's precision, and not in a kernel's 64 bits."""

    game: NumberedGame
    discount: Float[Array, ""]
    count: int = static()
    shape: Shape = static()
    x64: bool = static()

    def at(self, number: Index) -> Stage:
        game, (row_count, col_count, outcomes) = self.game, self.shape
        with jax.enable_x64(self.x64):
            state = game.state_at(number)
            rows, cols = (jnp.asarray(x, bool) for x in game.legal(state))
            own, initial = map(jnp.asarray, (game.number(state), game.start_probability(state)))

        def after(row: Index, col: Index) -> list[tuple[Array, ...]]:
            return [
                tuple(map(jnp.asarray, (prob, x.reward, game.number(x.state), x.terminated)))
                for prob, x in game.outcomes(state, row, col)
            ]

        def moves(row: Index | None) -> list[Moves]:
            with jax.enable_x64(self.x64):
                chosen = indices(row_count) if row is None else row[None]
                found = for_each_pair(after, chosen, indices(col_count))
                parts = [Moves._make(x[None] for x in part) for part in found]
                return [stacked(parts)] if outcomes * col_count > _MOST_UNROLLED_OUTCOMES else parts

        return Stage(own, initial, (rows, cols), moves, self.discount)


@frozen
class Tables:
    """A `MarkovGame`, with column actions last, so that a row of payoffs is a vector."""

    moves: tuple[Array, ...]
    legal: tuple[Bool[Array, "S A"], Bool[Array, "S B"]]
    initial: Float[Array, "S"]
    discount: Float[Array, ""]

    @staticmethod
    @jax.jit
    def of(game: Game, order: Int[Array, "S"] | None = None) -> "Tables":
        """With its states in `order`, if that is given."""
        successor = game.successor
        if order is not None:
            successor = jnp.argsort(order).astype(successor.dtype)[successor]
        moves = (x.swapaxes(2, 3) for x in (game.prob, game.reward, successor, game.terminal))
        tables = tuple(moves), (game.row_legal, game.col_legal), game.initial
        ordered = jax.tree.map(lambda x: x if order is None else x[order], tables)
        return Tables(ordered[0], ordered[1], ordered[2], game.discount.astype(game.reward.dtype))

    @property
    def count(self) -> int:
        return len(self.initial)

    @property
    def shape(self) -> Shape:
        _, rows, outcomes, cols = self.moves[0].shape
        return rows, cols, outcomes

    def at(self, number: Index) -> Stage:
        def moves(row: Index | None) -> list[Moves]:
            found = (
                read(x, number) if row is None else read(x, number, row)[None] for x in self.moves
            )
            return [Moves._make(x.swapaxes(0, 1) for x in found)]

        legal, initial = jax.tree.map(lambda x: read(x, number), (self.legal, self.initial))
        return Stage(number, initial, legal, moves, self.discount)
