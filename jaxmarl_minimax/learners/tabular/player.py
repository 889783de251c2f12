"""What the loop asks of a tabular player. Each player sees the game as the maximiser."""

from typing import NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.kernels import read

_LARGEST_TRACE = 0.02


@frozen
class Seat:
    """What one side knows of the game before play.

    Attributes:
        masked: Whether any action is illegal.
        player: Which side it is: `"row"` or `"col"`.
        outcomes: How many different outcomes a joint action may have, at most.
    """

    legal: Bool[Array, "S A"]
    other_legal: Bool[Array, "S B"]
    discount: Float[Array, ""]
    masked: bool = static()
    player: str = static()
    outcomes: int = static()

    @classmethod
    def pair(cls, game: MarkovGame) -> tuple["Seat", "Seat"]:
        """The row player's seat, and the column player's."""
        outcomes = game.prob.shape[-1]
        return (
            cls(game.row_legal, game.col_legal, game.discount, game.masked, "row", outcomes),
            cls(game.col_legal, game.row_legal, game.discount, game.masked, "col", outcomes),
        )

    def masks(self, state: Int[Array, ""]) -> tuple[Bool[Array, "A"], Bool[Array, "B"]] | None:
        """Both sides' legal actions, or None in a game that has no illegal ones."""
        return (read(self.legal, state), read(self.other_legal, state)) if self.masked else None

    def legal_in(self, state: Int[Array, ""]) -> Bool[Array, "A"]:
        return read(self.legal, state) if self.masked else jnp.ones(self.legal.shape[1], bool)

    def uniform(self, state: Int[Array, ""]) -> Float[Array, "A"]:
        """Equal probability for each legal action."""
        return uniform(self.legal_in(state), self.discount.dtype)


class Transition(NamedTuple):
    """One step. `discount` is 0 if it ended the game."""

    state: Int[Array, ""]
    action: Int[Array, ""]
    other_action: Int[Array, ""]
    reward: Float[Array, ""]
    discount: Float[Array, ""]
    successor: Int[Array, ""]

    def mirrored(self) -> "Transition":
        """The same step, as the other side saw it."""
        return self._replace(
            action=self.other_action, other_action=self.action, reward=-self.reward
        )


@runtime_checkable
class Player(Protocol):
    """A pytree of settings. What it knows is kept apart, in the tables that `init` returns."""

    def init(self, key: Key[Array, ""], seat: Seat) -> PyTree:
        """Its tables before play."""

    def behaviour(
        self, tables: PyTree, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        """The probabilities with which it acts now, exploration included."""

    def update(self, tables: PyTree, seat: Seat, transition: Transition, clock: Clock) -> PyTree:
        """Its tables after one step."""

    def policy(self, tables: PyTree, seat: Seat) -> Float[Array, "S A"]:
        """The policy by which it is scored."""


@runtime_checkable
class Learner(Player, Protocol):
    """The protocol of a tabular learner. It plays either side of a `MarkovGame` as the maximiser.

    It is a pytree of settings with pure methods. What it learns is in its tables: any pytree of
    arrays. `check_learner` tests one. The methods are given these records:

    | Argument | Fields |
    | --- | --- |
    | `seat` | `legal`, `[S, A]`; `other_legal`, `[S, B]`; `discount`; `player`; `outcomes` |
    | `transition` | `state`, `action`, `other_action`, `reward`, `successor`, `discount` |
    | `clock` | `step` and `steps` |

    A transition's `discount` is 0 if the game has ended. A seat's `player` is `"row"` or `"col"`,
    and its `outcomes` the most that a joint action can have. `behaviour` and `update` are traced
    with 64-bit types on, so give the arrays that they create a dtype.

    Work on whole tables goes in an optional `plan(tables, seat, clock)`, which returns new tables.
    It is called `plans` times in a run, at even intervals; `plans` is a static field.

    Example:
        >>> import jax, jax.numpy as jnp, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Softmax:
        ...     greed: float = 5.0
        ...     def init(self, key, seat):
        ...         return jnp.zeros(seat.legal.shape)
        ...     def behaviour(self, tables, seat, state, clock):
        ...         return self.policy(tables, seat)[state]
        ...     def update(self, tables, seat, transition, clock):
        ...         entry = transition.state, transition.action
        ...         return tables.at[entry].add(0.01 * (transition.reward - tables[entry]))
        ...     def policy(self, tables, seat):
        ...         return jax.nn.softmax(self.greed * tables, where=seat.legal)
        ...     def values(self, tables):
        ...         return tables.max(1)
        >>> isinstance(Softmax(), jm.Learner)
        True
    """

    def values(self, tables: PyTree) -> Float[Array, "S"]:
        """What it believes that each state is worth."""


@runtime_checkable
class Rescalable(Protocol):
    """A player that can learn in other units than the game's."""

    def is_scale_free(self) -> bool | Bool[Array, ""]:
        """Whether rewards times a power of two would give the same policies."""

    def rescaled(self, tables: PyTree, factor: Float[Array, ""]) -> PyTree:
        """Its tables, had the rewards been `factor` times as large."""


@runtime_checkable
class HasSpareTables(Protocol):
    """A player that keeps tables for settings other than its own, so that any can start from it."""

    def in_use(self, tables: PyTree) -> PyTree:
        """Those that a step reads, and that are therefore worth prefetching."""


def is_built_in(player: Rescalable) -> bool:
    """A user's subclass may keep other tables, or add a bonus in the game's own units."""
    return type(player).__module__.startswith("jaxmarl_minimax.")


def uniform(legal: Bool[Array, "*batch n"], dtype: DTypeLike = float) -> Float[Array, "*batch n"]:
    weights = legal.astype(dtype)
    return weights / weights.sum(-1, keepdims=True)


def normalised_or(weights: Float[Array, "S A"], other: Float[Array, "S A"]) -> Float[Array, "S A"]:
    """Each state's weights as probabilities; or `other`'s, where they are all 0."""
    total = weights.sum(1, keepdims=True)
    return jnp.where(total == 0, other, weights / jnp.where(total == 0, 1, total))


def without_negligible(policy: Float[Array, "S A"], visits: Int[Array, "S"]) -> Float[Array, "S A"]:
    """Without the probabilities that so many visits to a state cannot tell from 0.

    Where waiting is free, an opponent can wait for a mistake however rare it is.
    """
    least = jnp.minimum(_LARGEST_TRACE, lax.rsqrt(visits.astype(policy.dtype)))
    return normalised_or(policy * (policy >= least[:, None]), policy)
