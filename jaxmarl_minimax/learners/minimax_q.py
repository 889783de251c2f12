"""Minimax-Q, from Littman (1994)."""

from typing import NamedTuple

from jax import Array, lax
from jaxtyping import Float, Int, Key

from jaxmarl_minimax.kernels import read, write
from jaxmarl_minimax.learners.player import Seat, Transition, uniform
from jaxmarl_minimax.learners.schedules import Clock
from jaxmarl_minimax.learners.tabular import TabularLearner
from jaxmarl_minimax.pytree import frozen
from jaxmarl_minimax.solvers.warm import Equilibrium, solve_again, survives


class Tables(NamedTuple):
    """What a Minimax-Q learner knows. `reply` is the minmax strategy, kept as proof of `policy`."""

    q: Float[Array, "S A B"]
    visits: Int[Array, "S A B"]
    values: Float[Array, "S"]
    policy: Float[Array, "S A"]
    reply: Float[Array, "S B"]


@frozen
class MinimaxQ(TabularLearner):
    """Q-learning against the worst that the opponent could do. Settings are `TabularLearner`'s.

    After playing a against b in state s:

        Q(s, a, b) += step_size * (reward + discount * V(s') - Q(s, a, b))
        policy(s), V(s) = argmax and max over p of  min over b of  sum_a p(a) Q(s, a, b)
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        return Tables._make([*self._first_tables(key, seat, joint=True), uniform(seat.other_legal)])

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        state, action, other_action = entry = transition[:3]
        new, visits = self._step_toward_target(tables, seat, transition, clock)
        payoff, masks = read(tables.q, state), seat.masks(state)
        known = Equilibrium(*(read(x, state) for x in (tables.values, tables.policy, tables.reply)))

        def solve() -> tuple[Array, Array, Equilibrium]:
            updated = write(payoff, new, action, other_action)
            # XLA copies a whole table unless the write to it visibly follows every read. Passing
            # these two through the branch shows that; the barrier stops JAX from undoing it.
            held = lax.optimization_barrier((new, visits))
            return held[0], held[1], solve_again(known, updated, masks)

        unchanged = survives(known, payoff, action, other_action, new)
        new, visits, (value, policy, reply) = lax.cond(
            unchanged, lambda: (new, visits, known), solve
        )
        return Tables(
            q=write(tables.q, new, *entry),
            visits=write(tables.visits, visits, *entry),
            values=write(tables.values, value, state),
            policy=write(tables.policy, policy, state),
            reply=write(tables.reply, reply, state),
        )
