"""A two-player zero-sum Markov game, as tables."""

import copy
import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self, SupportsFloat

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Table
from jaxmarl_minimax.core.pytree import assign, frozen, static, untraced
from jaxmarl_minimax.envs.listing import (
    MOST_OUTCOMES,
    MOST_STATES,
    Legal,
    Listing,
    Outcomes,
)
from jaxmarl_minimax.envs.names import Frame, Names, action_names
from jaxmarl_minimax.envs.tables import LAYOUT, as_table, check_finite, checked_tables
from jaxmarl_minimax.envs.transitions import Sparse, outcome_tables


@frozen
class MarkovGame:
    """A two-player zero-sum Markov game (a stochastic game), as tables. It is a pytree.

    It has S states, A row actions, B column actions, and K possible outcomes of each joint action.
    `reward`, `successor`, `prob` and `terminal` are `[S, A, B, K]`. Both players move at once, and
    the row player maximises what the column player minimises:

        E[reward[0] + discount reward[1] + discount^2 reward[2] + ...]

    `from_matrix`, `from_dense` and `from_rules` are shorter ways to build one.

    Attributes:
        reward: What the column player pays the row player at each outcome.
        successor: The state that each outcome leads to. Ignored where it is terminal.
        prob: Each outcome's probability. Pad with zeros where there are fewer than K.
        terminal: Whether each outcome ends the game. By default none does.
        row_legal: The row player's legal actions in each state. By default all are.
        col_legal: The same for the column player.
        initial: The distribution of the first state, or that state's index. By default 0.
        discount: From 0 to 1.
        observations: What a network sees of each state. By default, a one-hot vector.
        masked: Whether any action is illegal. Games in which none is skip the masks' cost.
        names: What the states and actions are called, if they have names.
        recipe: How `make` built the game, if it did.

    Example:
        >>> import numpy as np, jaxmarl_minimax as jm
        >>> reward = np.array([[1, -1], [-1, 1]]).reshape(1, 2, 2, 1)
        >>> jm.MarkovGame(reward, successor=0 * reward, prob=np.ones_like(reward), discount=0.5)
        MarkovGame([S, A, B, K]=(1, 2, 2, 1), discount=0.5)

    References:
        Shapley, "Stochastic games", 1953.
    """

    reward: Float[Array, "S A B K"]
    successor: Int[Array, "S A B K"]
    prob: Float[Array, "S A B K"]
    terminal: Bool[Array, "S A B K"]
    row_legal: Bool[Array, "S A"]
    col_legal: Bool[Array, "S B"]
    initial: Float[Array, "S"]
    discount: Float[Array, ""]
    observations: Float[Array, "S features"] | None
    masked: bool = static(init=False)
    names: Names | None = untraced(init=False)
    recipe: object = untraced(init=False)

    before_added = (("observations", None),)

    def __init__(
        self,
        reward: Table,
        successor: Table,
        prob: Table,
        terminal: Table | None = None,
        row_legal: Table | None = None,
        col_legal: Table | None = None,
        initial: Table = 0,
        discount: ArrayLike = 0.9,
        observations: Table | None = None,
    ) -> None:
        masks = row_legal, col_legal
        given = reward, successor, prob, terminal, *masks, initial
        tables = checked_tables(dict(zip(LAYOUT, given, strict=True)), discount)
        states = len(tables["initial"])
        assign(
            self,
            **tables,
            discount=jnp.asarray(discount, float),
            observations=None if observations is None else _observations(observations, states),
            masked=checks.is_traced(masks)
            or not all(m is None or np.asarray(m).all() for m in masks),
        )

    @classmethod
    def from_matrix(
        cls, payoff: Table | Frame, *, repeated: bool = False, discount: ArrayLike = 0.9
    ) -> Self:
        """A matrix game, as a Markov game with one state.

        Args:
            payoff: The row player's payoffs, `[A, B]`. A pandas DataFrame's index and columns name
                the actions.
            repeated: Whether it is played without end, or only once.
            discount: From 0 to 1.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> jm.MarkovGame.from_matrix([[1, -1], [-1, 1]], repeated=True)
            MarkovGame([S, A, B, K]=(1, 2, 2, 1), discount=0.9)
        """
        checks.check_flag("repeated", repeated)
        matrix = as_table("payoff", payoff, "[A, B]")
        check_finite("payoff", matrix)
        reward = matrix[None, :, :, None]
        ends = np.full(reward.shape, not repeated)
        game = cls(
            reward, np.zeros(reward.shape, int), np.ones(reward.shape), ends, discount=discount
        )
        if isinstance(payoff, Frame):
            return game.named(row=action_names(payoff.index), col=action_names(payoff.columns))
        return game

    @classmethod
    def from_dense(
        cls,
        reward: Table | Sparse,
        transition: Table | Sparse,
        *,
        discount: ArrayLike = 0.9,
        initial: Table = 0,
        row_legal: Table | None = None,
        col_legal: Table | None = None,
    ) -> Self:
        """A game from `transition[s, a, b, next]`, less its zeros.

        Args:
            reward: `[S, A, B]`; or, where it depends on the next state, any form of `transition`.
            transition: `[S, A, B, S]`; one SciPy sparse matrix `[S * A * B, S]`; or a sparse
                `[S, S]` for each pair of actions, as `transition[a][b]`.
            discount: From 0 to 1.
            initial: The distribution of the first state, or that state's index.
            row_legal: The row player's legal actions, `[S, A]`. By default all are.
            col_legal: The same for the column player.

        Example:
            >>> import numpy as np, jaxmarl_minimax as jm
            >>> jm.MarkovGame.from_dense(np.ones((4, 2, 3)), np.full((4, 2, 3, 4), 0.25))
            MarkovGame([S, A, B, K]=(4, 2, 3, 4), discount=0.9)
        """
        reward, successor, prob = outcome_tables(reward, transition, row_legal, col_legal)
        return cls(reward, successor, prob, None, row_legal, col_legal, initial, discount)

    @classmethod
    def from_rules[State: Hashable, Row: Hashable, Col: Hashable](
        cls,
        start: State | Mapping[State, SupportsFloat],
        outcomes: Outcomes[State, Row, Col],
        row_actions: Iterable[Row],
        col_actions: Iterable[Col],
        *,
        legal: Legal[State, Row, Col] | None = None,
        discount: ArrayLike = 0.9,
        max_states: int = MOST_STATES,
    ) -> Self:
        """List the states that plain Python rules can reach. States and actions are hashable.

        Args:
            start: The first state, or a dictionary from first states to their probabilities.
            outcomes: From a state, a row action and a column action, to a list of (probability,
                reward, next state). A next state of None ends the game.
            row_actions: All the row player's actions.
            col_actions: All the column player's.
            legal: From a state to the row actions and column actions legal there. By default all.
            discount: From 0 to 1.
            max_states: When to give up.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> def outcomes(left, a, b):
            ...     return [(1, a == b, left - 1 if left > 1 else None)]
            >>> jm.MarkovGame.from_rules(3, outcomes, "HT", "HT").names.states
            (3, 2, 1)
        """
        checks.check_number("discount", discount, 0, 1)
        listing = Listing(start, outcomes, (row_actions, col_actions), legal, max_states)
        tables, names = listing.tables(), listing.names()
        del listing  # about as large as the tables
        game = cls(**tables, discount=discount)
        assign(game, names=names)
        return game

    def named(
        self,
        states: Iterable[Hashable] | None = None,
        row: Iterable[Hashable] | None = None,
        col: Iterable[Hashable] | None = None,
    ) -> Self:
        """A copy with names for its states or actions. The others keep their names or numbers.

        Args:
            states: A distinct name for each state.
            row: One for each of the row player's actions.
            col: One for each of the column player's.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> jm.make("matching-pennies").named(row="HT", col="HT").names.row
            ('H', 'T')
        """
        old = self._names()
        given = (states, old.states), (row, old.row), (col, old.col)
        names = Names(*(kept if new is None else new for new, kept in given))
        if names.shape != old.shape:
            raise ValueError(f"the game has [S, A, B] = {old.shape}, but the names {names.shape}")
        game = copy.copy(self)
        assign(game, names=names, recipe=None)
        return game

    def values_by_name(self, values: Table) -> dict[Hashable, float]:
        """`{state: value}`, from an array `[S]`.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> jm.make("matching-pennies").named(states=["toss"]).values_by_name([0.0])
            {'toss': 0.0}
        """
        checks.check_shape("values", values, self.initial.shape, "[S]")
        return dict(zip(self._names().states, np.asarray(values).tolist(), strict=True))

    def policy_by_name(
        self, policy: Table, *, player: Literal["row", "col"] = "row"
    ) -> dict[Hashable, dict[Hashable, float]]:
        """`{state: {action: probability}}`, over the legal actions, from an array `[S, A]`.

        Args:
            policy: The probabilities.
            player: Whose policy it is.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> jm.make("matching-pennies").named(["toss"], "HT").policy_by_name([[0.25, 0.75]])
            {'toss': {'H': 0.25, 'T': 0.75}}
        """
        checks.check_choice("player", player, ["row", "col"])
        names, legal = self._names(), np.asarray(getattr(self, f"{player}_legal"))
        checks.check_shape("policy", policy, legal.shape, "[states, actions]")
        actions, rows = getattr(names, player), np.asarray(policy).tolist()
        return {
            state: dict(itertools.compress(zip(actions, prob, strict=True), allowed))
            for state, prob, allowed in zip(names.states, rows, legal.tolist(), strict=True)
        }

    def _names(self) -> Names:
        return self.names or Names(*map(range, self.reward.shape[:3]))

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed. It keeps the names, if they still fit.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> jm.make("matching-pennies").replace(discount=0.5).discount.item()
            0.5
        """
        game = dataclasses.replace(self, **changes)
        if self.names and self.names.shape == game.reward.shape[:3]:
            assign(game, names=self.names)
        return game

    def mirrored(self) -> Self:
        """The same game from the other side: the column player takes the rows, and maximises.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> jm.MarkovGame.from_matrix([[1, 2]]).mirrored().reward[0, :, :, 0].tolist()
            [[-1.0], [-2.0]]
        """
        names = "reward", "successor", "prob", "terminal"
        tables = {
            name: checks.real_array(name, getattr(self, name)).swapaxes(1, 2) for name in names
        }
        tables["reward"] = -tables["reward"]
        game = self.replace(**tables, row_legal=self.col_legal, col_legal=self.row_legal)
        return game.named(self.names.states, self.names.col, self.names.row) if self.names else game

    def with_horizon(self, steps: int) -> Self:
        """The game that ends after `steps` joint moves, if not before.

        State `s` after `t` moves is state `t * S + s`, named `(t, name)`, so values reshape to
        `[steps, S]`. The discount stays, and observations gain the share of the steps taken.

        Example:
            >>> import jaxmarl_minimax as jm
            >>> game = jm.MarkovGame.from_matrix([[4, 1], [1, 2]], repeated=True, discount=1)
            >>> game.with_horizon(3).reward.shape
            (3, 2, 2, 1)
        """
        checks.check_count("steps", steps)
        if steps > (most := MOST_OUTCOMES // self.reward.size):
            raise ValueError(
                f"a horizon of {steps:,} gives over {MOST_OUTCOMES:,} outcomes; the longest for"
                f" this game is {most:,}"
            )
        xp, states = jnp if checks.is_traced(self) else np, len(self.initial)
        time = np.arange(steps, dtype=np.int32).repeat(states)
        tables = {
            name: xp.tile(xp.asarray(table), (steps, *[1] * (table.ndim - 1)))
            for name in [*LAYOUT, "observations"]
            if (table := getattr(self, name)) is not None
        }
        following = time[:, None, None, None] + 1
        tables["terminal"] |= following == steps
        tables["successor"] = xp.where(
            tables["terminal"], 0, tables["successor"] + following * states
        )
        tables["initial"] *= time == 0
        if "observations" in tables:
            tables["observations"] = xp.column_stack([tables["observations"], time / steps])
        if not self.masked:
            tables |= {"row_legal": None, "col_legal": None}
        game = self.replace(**tables)
        if not self.names:
            return game
        timed = itertools.product(range(steps), self.names.states)
        return game.named(timed, self.names.row, self.names.col)

    def __repr__(self) -> str:
        return f"MarkovGame([S, A, B, K]={np.shape(self.reward)}, discount={self.discount!s})"


def _observations(given: Table, states: int) -> Float[Array, "S features"]:
    table = as_table("observations", given, "[S, features]")
    checks.check_shape("observations", table, (states, table.shape[1]), "[S, features]")
    if isinstance(table, np.ndarray):  # and so not traced
        checks.check_each("observations", table, np.isfinite(table), "they must be finite")
    return jnp.asarray(table, jnp.float32)
