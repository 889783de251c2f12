"""Minimax-Q, from Littman (1994)."""

from typing import NamedTuple

import jax
from jax import Array
from jaxtyping import Float, Int, Key

from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import read, write
from jaxmarl_minimax.learners.tabular.base import TabularLearner
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, uniform
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.tracking import Packed
from jaxmarl_minimax.solvers.warm import blank_trackers, revise


class Tables(NamedTuple):
    """What a Minimax-Q learner knows.

    `reply` is the minmax strategy, kept as proof of `policy`. `tracker` only saves time.
    """

    q: Float[Array, "S A B"]
    visits: Int[Array, "S A B"]
    values: Float[Array, "S"]
    policy: Float[Array, "S A"]
    reply: Float[Array, "S B"]
    tracker: Packed | None


@frozen
class MinimaxQ(TabularLearner):
    """Q-learning against the worst that the opponent could do. Settings are `TabularLearner`'s.

    After playing a against b in state s:

        Q(s, a, b) += step_size * (reward + discount * V(s') - Q(s, a, b))
        policy(s), V(s) = argmax and max over p of  min over b of  sum_a p(a) Q(s, a, b)
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        q, visits, values, policy = self._first_tables(key, seat, joint=True)
        reply = uniform(seat.other_legal)
        return Tables(q, visits, values, policy, reply, blank_trackers(*q.shape))

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        state, action, other_action = entry = transition[:3]
        new, visits = self._step_toward_target(tables, seat, transition, clock)
        stored = Equilibrium(tables.values, tables.policy, tables.reply)
        payoff, known = jax.tree.map(lambda table: read(table, state), (tables.q, stored))
        change = action, other_action, new
        known, tracker = revise(known, payoff, seat.masks(state), change, tables.tracker, state)
        q, counts = write(tables.q, new, *entry), write(tables.visits, visits, *entry)
        values, policy, reply = jax.tree.map(
            lambda table, row: write(table, row, state), stored, known
        )
        return Tables(q, counts, values, policy, reply, tracker)
