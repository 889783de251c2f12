"""Tabular learners in ordinary JAX, as a researcher might first write them. Copy one, and edit it.

The tests check that they train as native code, and the benchmark times them beside ours.
"""

import jax
import jax.numpy as jnp

import jaxmarl_minimax as jm


def uniform(legal):
    return legal.astype(jnp.float32) / legal.sum(-1, keepdims=True, dtype=jnp.float32)


def greedy(q, legal):
    return jax.nn.one_hot(jnp.where(legal, q, -jnp.inf).argmax(-1), q.shape[-1], dtype=q.dtype)


@jm.frozen
class DoubleQ:
    """Double Q-learning (van Hasselt 2010). Each table's best action is valued by the other."""

    step_size: float = 0.1
    exploration: float = 0.3

    def init(self, key, seat):
        return jnp.zeros(seat.legal.shape), jnp.zeros(seat.legal.shape)

    def behaviour(self, tables, seat, state, clock):
        best = self.policy(tables, seat)[state]
        return best + self.exploration * (uniform(seat.legal[state]) - best)

    def update(self, tables, seat, step, clock):
        def learnt(own, other):
            later = greedy(own[step.successor], seat.legal[step.successor]) @ other[step.successor]
            error = step.reward + step.discount * later - own[step.state, step.action]
            return own.at[step.state, step.action].add(self.step_size * error)

        first, second = tables
        return jax.lax.cond(
            clock.step % 2 == 0,
            lambda: (learnt(first, second), second),
            lambda: (first, learnt(second, first)),
        )

    def policy(self, tables, seat):
        return greedy(sum(tables), seat.legal)

    def values(self, tables):
        return sum(tables).max(1) / 2


@jm.frozen
class ActorCritic:
    """A softmax policy climbs its gradient, weighted by the critic's squashed TD error."""

    actor_rate: float = 0.05
    critic_rate: float = 0.1

    def init(self, key, seat):
        return {"logits": jnp.zeros(seat.legal.shape), "values": jnp.zeros(len(seat.legal))}

    def behaviour(self, tables, seat, state, clock):
        return jax.nn.softmax(tables["logits"][state], where=seat.legal[state])

    def update(self, tables, seat, step, clock):
        logits, values = tables["logits"], tables["values"]
        error = step.reward + step.discount * values[step.successor] - values[step.state]
        played = jax.nn.one_hot(step.action, logits.shape[1], dtype=logits.dtype)
        slope = played - self.behaviour(tables, seat, step.state, clock)
        return {
            "logits": logits.at[step.state].add(self.actor_rate * jnp.tanh(error) * slope),
            "values": values.at[step.state].add(self.critic_rate * error),
        }

    def policy(self, tables, seat):
        return jax.nn.softmax(tables["logits"], where=seat.legal)

    def values(self, tables):
        return tables["values"]


@jm.frozen
class OptimisticMinimaxQ:
    """Minimax-Q that plays as if rarely tried pairs paid more. Every action must be legal."""

    bonus: float = 0.5

    def init(self, key, seat):
        q = jnp.zeros((*seat.legal.shape, seat.other_legal.shape[1]))
        return q, jnp.ones_like(q), uniform(seat.legal), jnp.zeros(len(q))

    def behaviour(self, tables, seat, state, clock):
        return 0.9 * tables[2][state] + 0.1 * uniform(seat.legal[state])

    def update(self, tables, seat, step, clock):
        (q, visits, policy, values), state = tables, step.state
        entry = state, step.action, step.other_action
        target = step.reward + step.discount * jax.lax.stop_gradient(values[step.successor])
        q = q.at[entry].add(visits[entry] ** -0.7 * (target - q[entry]))
        visits = visits.at[entry].add(1)
        hopeful = jm.solve_matrix(q[state] + self.bonus / jnp.sqrt(visits[state]))
        value = hopeful.row @ q[state] @ hopeful.col
        return q, visits, policy.at[state].set(hopeful.row), values.at[state].set(value)

    def policy(self, tables, seat):
        return tables[2]

    def values(self, tables):
        return tables[3]


@jm.frozen
class RegretMatching:
    """Plays each action in proportion to its positive regret (Hart and Mas-Colell 2000), on Q."""

    step_size: float = 0.1

    def init(self, key, seat):
        q = jnp.zeros((*seat.legal.shape, seat.other_legal.shape[1]))
        return q, jnp.zeros(seat.legal.shape), jnp.zeros(len(q))

    def matched(self, regrets, legal):
        weights = jnp.where(legal, jax.nn.relu(regrets) + 1e-6, 0)
        return weights / weights.sum(-1, keepdims=True)

    def behaviour(self, tables, seat, state, clock):
        return 0.9 * self.matched(tables[1][state], seat.legal[state]) + 0.1 * uniform(
            seat.legal[state]
        )

    def update(self, tables, seat, step, clock):
        (q, regrets, values), state = tables, step.state
        entry = state, step.action, step.other_action
        target = step.reward + step.discount * values[step.successor]
        q = q.at[entry].add(self.step_size * (target - q[entry]))
        payoffs = q[state, :, step.other_action]
        expected = jnp.dot(self.matched(regrets[state], seat.legal[state]), payoffs)
        regrets = regrets.at[state].set(jnp.maximum(regrets[state] + payoffs - expected, 0))
        return q, regrets, values.at[state].add(self.step_size * (expected - values[state]))

    def policy(self, tables, seat):
        return self.matched(tables[1], seat.legal)

    def values(self, tables):
        return tables[2]


@jm.frozen
class ExpectedSarsa:
    """Expected Sarsa (van Seijen et al. 2009), whose exploration and step size fall with visits."""

    def init(self, key, seat):
        return jnp.zeros(seat.legal.shape), jnp.zeros(seat.legal.shape, jnp.int32)

    def behaviour(self, tables, seat, state, clock):
        q, visits = tables
        epsilon = jnp.clip(10 / jnp.sqrt(1 + visits[state].sum(dtype=q.dtype)), 0.1, 1)
        return (1 - epsilon) * greedy(q[state], seat.legal[state]) + epsilon * uniform(
            seat.legal[state]
        )

    def update(self, tables, seat, step, clock):
        (q, visits), entry = tables, (step.state, step.action)
        later = self.behaviour(tables, seat, step.successor, clock) @ q[step.successor]
        visits = visits.at[entry].add(1)
        error = step.reward + step.discount * later - q[entry]
        return q.at[entry].add(error * 10 / (9 + visits[entry].astype(q.dtype))), visits

    def policy(self, tables, seat):
        return greedy(tables[0], seat.legal)

    def values(self, tables):
        return tables[0].max(1)
