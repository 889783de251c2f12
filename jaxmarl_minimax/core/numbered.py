"""A two-player game whose states can be numbered, and so can be solved without tables."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from jax import Array
from jaxtyping import ArrayLike, Bool, Int, PyTree, Real

from jaxmarl_minimax.core.environment import Step

Outcomes = Sequence[tuple[Real[ArrayLike, ""], Step]]


@runtime_checkable
class NumberedGame(Protocol):
    """The protocol of a two-player game that the exact solvers take without tables.

    A `ZeroSumEnv` has `discount` and `legal` already. The rest lists what `reset` and `step` draw
    from. If every move leads to a higher number, one backward pass solves the game.

    A game may also set `symmetric = True`, if swapping the players leaves it as it was, start
    included. Its value is then 0, and `exploitability` need not solve it.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> env = jm.make("large-soccer")
        >>> isinstance(env, jm.NumberedGame), env.state_count
        (True, 7996000)
    """

    @property
    def discount(self) -> Real[ArrayLike, ""]:
        """From 0 to 1."""

    @property
    def state_count(self) -> int:
        """The states are numbered from 0 to one less than this."""

    def number(self, state: PyTree) -> Int[ArrayLike, ""]:
        """The state's own number."""

    def state_at(self, number: Int[Array, ""]) -> PyTree:
        """The state with that number."""

    def start_probability(self, state: PyTree) -> Real[ArrayLike, ""]:
        """The chance that a game starts there."""

    def legal(self, state: PyTree) -> tuple[Bool[Array, "A"], Bool[Array, "B"]]:
        """Each side's legal actions."""

    def outcomes(self, state: PyTree, row: Int[Array, ""], col: Int[Array, ""]) -> Outcomes:
        """A list of `(probability, Step)`, of a fixed length. Pad it with probabilities of 0."""


def is_symmetric(game: object) -> bool:
    return getattr(game, "symmetric", False) is True
