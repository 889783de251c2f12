"""Minimax-Q, from Littman (1994)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock, Directed, Number, Rate, rate_at
from jaxmarl_minimax.kernels import native, read, rewrite_if, write
from jaxmarl_minimax.learners.tabular import experience
from jaxmarl_minimax.learners.tabular.base import TabularLearner, stepped
from jaxmarl_minimax.learners.tabular.experience import NOISY, Tally
from jaxmarl_minimax.learners.tabular.novelty import Novelty, in_turns
from jaxmarl_minimax.learners.tabular.player import (
    Seat,
    Transition,
    is_built_in,
    normalised_or,
    uniform,
    without_negligible,
)
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.tracking import Packed
from jaxmarl_minimax.solvers.warm import blank_trackers, revise

_RECENCY = 10  # the average policy has the weight of about the last tenth of a state's visits
_ABANDONED = 0.05  # an action that is no longer played is dropped once its average is below this


class Tables(NamedTuple):
    """What a Minimax-Q learner knows.

    `values` and `policy` solve `q`. `reply` is the minmax strategy, kept as proof of that, and
    `tracker` only saves time. The rest serve the default settings.
    """

    q: Float[Array, "S A B"]
    visits: Int[Array, "S A B"]
    values: Float[Array, "S"]
    policy: Float[Array, "S A"]
    reply: Float[Array, "S B"]
    tracker: Packed | None
    state_visits: Int[Array, "S"]
    average_policy: Float[Array, "S A"]
    novelty: Novelty
    checksums: Int[Array, "S A B"]
    tally: Tally


@lists_settings
@frozen
class MinimaxQ(TabularLearner):
    """Minimax-Q: Q-learning against the worst that the opponent could do.

    After playing a against b in state s, and reaching s':

        Q(s, a, b) += step_size * (reward + discount * V(s') - Q(s, a, b))
        policy(s), V(s) = argmax and max over p of  min over b of  sum_a p(a) Q(s, a, b)

    V(s') is 0 once the game has ended. After every update, the policy and V solve Q(s) as
    accurately as `solve_matrix` does. The defaults adapt to the game: set `step_size`,
    `exploration` and `initial_value` for the textbook algorithm.

    Attributes:
        step_size: The learning rate: a number in (0, 1], or a schedule. With None it is 1 for a
            joint action that has always had the same outcome, and otherwise `ByVisits`, scaled to
            the horizon. The learner is then scored by the average of its recent policies.
        exploration: The probability of an exploring action: a number or a schedule. That action is
            uniform over the legal ones, or with `Directed` leads to what has rarely been tried.
        initial_value: What Q and V start at. With None, an untried joint action is valued by those
            that have been tried in its state, unless there is `initial_noise`.

    Example:
        >>> import jax, jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]), jm.MinimaxQ())
        >>> jm.train(jax.random.key(0), experiment, steps=1000).tables.values.item()
        1.75
        >>> textbook = jm.MinimaxQ(step_size=0.1, exploration=0.2, initial_value=0.0)

    References:
        Littman, "Markov games as a framework for multi-agent reinforcement learning", 1994.
    """

    exploration: Rate = Directed(0.5, 0.35)
    initial_value: Number | None = None

    _adaptive = True

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        """Q at its initial value, and a uniform policy."""
        q, visits, values, policy = self._first_tables(key, seat, joint=True)
        return Tables(
            *(q, visits, values, policy, uniform(seat.other_legal), blank_trackers(*q.shape)),
            state_visits=jnp.zeros(len(q), jnp.int32),
            average_policy=jnp.zeros_like(policy),
            novelty=Novelty.initial(seat),
            checksums=jnp.full_like(visits, NOISY),
            tally=Tally.empty(),
        )

    def behaviour(
        self, tables: PyTree, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        """The maxmin policy, mixed with exploration."""
        if not isinstance(self.exploration, Directed):
            return super().behaviour(tables, seat, state, clock)
        rate = self.exploration(clock, jnp.int32(0))
        rate, seeking = in_turns(rate, seat, clock), tables.novelty.seeking(seat, state)
        return (1 - rate) * read(tables.policy, state) + rate * seeking

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        """Move one entry of Q toward its target, and solve that state's matrix game again."""
        state, action, other_action = entry = transition[:3]
        tables = self._with_statistics(tables, transition, clock)
        new = self._new_q(tables, seat, transition, clock)
        tables = self._counted(tables, seat, transition, clock)
        q, stale = self._with_untried(tables, transition, new)

        stored = Equilibrium(tables.values, tables.policy, tables.reply)
        payoff, known = jax.tree.map(lambda table: read(table, state), (q, stored))
        change = action, other_action, new
        known, tracker = revise(
            known, payoff, seat.masks(state), change, tables.tracker, state, stale
        )
        solved = jax.tree.map(lambda table, row: write(table, row, state), stored, known)
        return tables._replace(
            q=write(q, new, *entry),
            values=solved.value,
            policy=solved.row,
            reply=solved.col,
            tracker=tracker,
            average_policy=self._averaged(tables, state, known.row),
        )

    def policy(self, tables: PyTree, seat: Seat) -> Float[Array, "S A"]:
        """The average of its recent policies; or with a `step_size`, the latest."""
        if self.step_size is not None:
            return tables.policy
        return _scored_policy(tables._replace(tracker=None), seat, self.initial_value is None)

    def in_use(self, tables: PyTree) -> PyTree:
        """The tables that a step reads under these settings."""
        if not isinstance(tables, Tables):  # a subclass's own
            return tables
        return (
            tables[:6],
            tables.novelty if isinstance(self.exploration, Directed) else None,
            tables.average_policy if self.step_size is None else None,
            (tables.state_visits, tables.checksums) if self._needs_statistics else None,
        )

    def rescaled(self, tables: Tables, factor: Float[Array, ""]) -> Tables:
        if not is_built_in(self):
            return tables
        offset, mean = tables.tally.offset * factor, tables.tally.mean_reward * factor
        tally = tables.tally._replace(offset=offset, mean_reward=mean)
        return tables._replace(q=tables.q * factor, values=tables.values * factor, tally=tally)

    @property
    def _needs_statistics(self) -> bool:
        return self.step_size is None or self.initial_value is None

    def _with_statistics(self, tables: Tables, transition: Transition, clock: Clock) -> Tables:
        """With what the step shows of the game's noise and scale."""
        if not self._needs_statistics:
            return tables
        state, entry = transition.state, transition[:3]
        checksum = experience.checksum_after(
            read(tables.checksums, *entry), read(tables.visits, *entry), transition
        )
        tally = tables.tally.with_step(transition, checksum == NOISY, clock)
        return tables._replace(
            state_visits=write(tables.state_visits, read(tables.state_visits, state) + 1, state),
            checksums=write(tables.checksums, checksum, *entry),
            tally=tally,
        )

    def _new_q(
        self, tables: Tables, seat: Seat, transition: Transition, clock: Clock
    ) -> Float[Array, ""]:
        entry, reward, discount = transition[:3], transition.reward, transition.discount
        old, visits = read(tables.q, *entry), read(tables.visits, *entry)
        later, tally = self._next_value(tables, seat, transition), tables.tally
        target = reward + discount * later
        if self.step_size is not None:
            return stepped(old, target, rate_at(self.step_size, clock, visits), visits)

        def averaged() -> Array:
            return stepped(old, target, tally.step_size(seat.discount)(clock, visits), visits)

        def capped() -> Array:
            excess = jnp.maximum(discount - experience.highest_discount(visits), 0)
            return target + excess * (tally.typical_value(seat.discount) - later)

        def copied() -> Array:
            return lax.cond(tally.may_stall(seat.discount), capped, lambda: target)

        return lax.cond(read(tables.checksums, *entry) == NOISY, averaged, copied)

    def _next_value(self, tables: Tables, seat: Seat, transition: Transition) -> Float[Array, ""]:
        """V of the successor, or a typical value if that state is new."""
        successor = transition.successor
        value = read(tables.values, successor)
        if self.initial_value is not None:
            return value

        def unless_new() -> Array:
            earlier = read(tables.state_visits, successor) - (successor == transition.state)
            new = (earlier == 0) & (value == 0)  # a warm start may bring a value and no count
            return lax.cond(new, lambda: tables.tally.typical_value(seat.discount), lambda: value)

        # Without an offset the typical value is 0 too, and this branch is easier to predict.
        matters = (tables.tally.offset != 0) & (self.initial_noise == 0)
        return lax.cond(matters, unless_new, lambda: value)

    def _counted(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        entry, novelty = transition[:3], tables.novelty
        visits = read(tables.visits, *entry) + 1
        if isinstance(self.exploration, Directed):
            novelty = novelty.with_step(seat, transition, visits, clock)
        return tables._replace(visits=write(tables.visits, visits, *entry), novelty=novelty)

    def _with_untried(
        self, tables: Tables, transition: Transition, new: Float[Array, ""]
    ) -> tuple[Float[Array, "S A B"], Bool[Array, ""] | bool]:
        """Q with the state's untried joint actions valued anew, and whether any has changed.

        That costs a whole solve, so it is done only when the state's visits have doubled.
        """
        if self.initial_value is not None:
            return tables.q, False
        state, played = transition.state, transition[1:3]

        def refilled(q: Float[Array, "A B"]) -> tuple[Float[Array, "A B"], Bool[Array, ""]]:
            tried = read(tables.visits, state) > 0
            filled = jnp.where(tried, q, experience.imputed(write(q, new, *played), tried))
            return filled, (filled != q).any()

        visits = read(tables.state_visits, state)
        due = ((visits & (visits - 1)) == 0) & (self.initial_noise == 0)
        # Until a sparse reward reaches a state, its payoffs are all the same.
        due = lax.cond(due, lambda: (read(tables.q, state) != new).any(), lambda: False)
        return rewrite_if(due, refilled, lambda: jnp.bool(False), tables.q, state)

    def _averaged(
        self, tables: Tables, state: Int[Array, ""], policy: Float[Array, "A"]
    ) -> Float[Array, "S A"]:
        if self.step_size is not None:
            return tables.average_policy
        average, visits = read(tables.average_policy, state), read(tables.state_visits, state)
        weight = _RECENCY / (_RECENCY - 1 + visits.astype(policy.dtype))
        return write(tables.average_policy, average + weight * (policy - average), state)


@native
def _scored_policy(
    tables: Tables, seat: Seat, imputes: bool | Bool[Array, ""]
) -> Float[Array, "S A"]:
    """The average policy, less the actions that it has abandoned, or has never tried."""
    average = normalised_or(tables.average_policy * seat.legal, tables.policy)
    tried = (tables.visits > 0).any(2) & seat.legal
    kept = ((tables.policy > 0) | (average >= _ABANDONED)) & (tried | jnp.logical_not(imputes))
    policy = normalised_or(average * kept, normalised_or(tried.astype(average.dtype), average))
    endless = (tables.tally.returns > 0) & (seat.discount == 1)
    return jnp.where(endless, without_negligible(policy, tables.state_visits), policy)
