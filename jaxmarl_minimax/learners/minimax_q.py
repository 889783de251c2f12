"""Minimax-Q, from Littman (1994)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key

from jaxmarl_minimax import checks
from jaxmarl_minimax.kernels import read, write
from jaxmarl_minimax.learners.player import Seat, Transition, uniform
from jaxmarl_minimax.learners.schedules import (
    ByVisits,
    Clock,
    Linear,
    Number,
    Rate,
    check_rate,
    rate_at,
)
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
class MinimaxQ:
    """Q-learning against the worst that the opponent could do.

    After playing a against b in state s:

        Q(s, a, b) += step_size * (reward + discount * V(s') - Q(s, a, b))
        policy(s), V(s) = argmax and max over p of  min over b of  sum_a p(a) Q(s, a, b)

    Attributes:
        step_size: A number in (0, 1], or a schedule. By default `ByVisits`, scaled to the discount.
        exploration: The chance of acting uniformly instead of sampling the policy, or a schedule.
        initial_value: What Q and V start at.
        initial_noise: Q starts higher by up to this much, uniformly at random.
    """

    step_size: Rate | None = None
    exploration: Rate = Linear(0.5, 0.2)
    initial_value: Number = 0.0
    initial_noise: Number = 0.0

    def __post_init__(self) -> None:
        if self.step_size is not None:
            check_rate("step_size", self.step_size, above_zero=True)
        check_rate("exploration", self.exploration)
        checks.check_number("initial_value", self.initial_value)
        checks.check_number("initial_noise", self.initial_noise, 0)

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        shape = (*seat.legal.shape, seat.other_legal.shape[1])
        noise = lax.cond(
            self.initial_noise > 0,
            lambda: self.initial_noise * jax.random.uniform(key, shape),
            lambda: jnp.zeros(shape),
        )
        return Tables(
            q=self.initial_value + noise,
            visits=jnp.zeros(shape, jnp.int32),
            values=jnp.full(shape[0], self.initial_value, float),
            policy=uniform(seat.legal),
            reply=uniform(seat.other_legal),
        )

    def behaviour(
        self, tables: Tables, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        visits = read(tables.visits, state).sum(dtype=jnp.int32)
        exploration = rate_at(self.exploration, clock, visits)
        return (1 - exploration) * read(tables.policy, state) + exploration * seat.uniform(state)

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        state, action, other_action, reward, discount, successor = transition
        entry = state, action, other_action
        old, visits = read(tables.q, *entry), read(tables.visits, *entry)
        target = reward + discount * read(tables.values, successor)
        step_size = ByVisits.suited_to(seat.discount) if self.step_size is None else self.step_size
        new = old + rate_at(step_size, clock, visits) * (target - old)

        payoff = read(tables.q, state)
        known = Equilibrium(*(read(x, state) for x in (tables.values, tables.policy, tables.reply)))
        masks = seat.masks(state)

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
            visits=write(tables.visits, visits + 1, *entry),
            values=write(tables.values, value, state),
            policy=write(tables.policy, policy, state),
            reply=write(tables.reply, reply, state),
        )

    def policy(self, tables: Tables, seat: Seat) -> Float[Array, "S A"]:
        return tables.policy

    def values(self, tables: Tables) -> Float[Array, "S"]:
        return tables.values
