"""A deep learner of your own, advantage actor-critic, against a scripted soccer player."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxmarl_minimax as jm


class TrainState(NamedTuple):
    params: optax.Params
    optimiser: optax.OptState


@jm.frozen
class ActorCritic:
    learning_rate: float = 3e-3
    entropy_weight: float = 0.01
    parallel: int = jm.static(default=64)
    unroll: int = jm.static(default=8)

    def network(self, team):
        return nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(team.actions + 1)])

    def heads(self, params, team, view):
        """Log-probabilities, and the value."""
        outputs = self.network(team).apply(params, view.observation)
        logits = outputs[..., 1:]
        logits = logits if view.legal is None else jnp.where(view.legal, logits, -1e9)
        return jax.nn.log_softmax(logits), outputs[..., 0]

    def init(self, key, team, view):
        params = self.network(team).init(key, view.observation)
        return TrainState(params, optax.adam(self.learning_rate).init(params))

    def policy(self, params, team, view):
        return jnp.exp(self.heads(params, team, view)[0])

    def act(self, state, team, key, view, clock):
        return jax.random.categorical(key, self.heads(state.params, team, view)[0]), None

    def update(self, state, team, key, rollout, clock):
        next_value = self.heads(state.params, team, rollout.next_view)[1]
        target = rollout.reward + jnp.where(rollout.terminated, 0, team.discount * next_value)

        def loss(params):
            log_prob, value = self.heads(params, team, rollout.view)
            taken = jnp.take_along_axis(log_prob, rollout.action[..., None], -1)[..., 0]
            advantage, entropy = target - value, -(jnp.exp(log_prob) * log_prob).sum(-1)
            actor = taken * jax.lax.stop_gradient(advantage) + self.entropy_weight * entropy
            return (advantage**2 - actor).mean()

        gradient = jax.grad(loss)(state.params)
        change, optimiser = optax.adam(self.learning_rate).update(gradient, state.optimiser)
        return TrainState(optax.apply_updates(state.params, change), optimiser)


def striker(env):
    """Player B runs east with the ball, and otherwise moves into A's row. Moves are N, S, E, W."""

    def policy(state):
        below = state.a // env.cols - state.b // env.cols
        mark = jnp.select([below < 0, below > 0], [0, 1], 4)
        return 0.8 * jax.nn.one_hot(jnp.where(state.holder == 1, 2, mark), 5) + 0.2 / 5

    return policy


def main(rows=6, cols=8, seeds=4, steps=40_000):
    env = jm.make("large-soccer", rows=rows, cols=cols, discount=0.95)
    jm.check_learner(ActorCritic(), env)
    result = jm.sweep(jm.Experiment(env, ActorCritic(), striker(env)), seeds, steps, points=5)
    print(jm.summarize(result.metrics["return"]).to_dataframe())
    players = {"learned": result.policy(0), "random": "random"}
    return {name: jm.match(env, x, striker(env)).percent_won.item() for name, x in players.items()}


if __name__ == "__main__":
    print("percent won against the script:", main())
