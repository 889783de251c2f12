"""Small environments with known answers, and an agent as a user would write one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxmarl_minimax as jm


@jm.frozen
class Tag:
    """The prey hides behind one of two doors, and each hunter earns 1 for opening that one.

    The hunters see which door is lit, and the prey earns 2 for choosing it. Their third action
    would pay 9, and is illegal. The second hunter dies after the first of three steps.
    """

    teams = {"hunters": jm.TeamSpec(2, 3), "prey": jm.TeamSpec(1, 2)}  # noqa: RUF012
    horizon = 3

    def reset(self, key):
        return {"lit": jax.random.bernoulli(key).astype(jnp.int32), "time": jnp.int32(0)}

    def observe(self, state):
        light = jax.nn.one_hot(state["lit"], 2)
        seen = {"light": jnp.stack([light] * 2), "clock": jnp.full((2, 1, 1), state["time"])}
        alive = jnp.array([True, state["time"] == 0])
        legal = jnp.array([[True, True, False]]) & alive[:, None]
        return {"hunters": jm.View(seen, legal, alive), "prey": jm.View(light[None])}

    def step(self, key, state, actions):
        alive, opened = self.observe(state)["hunters"].alive, actions["hunters"]
        reward = {
            "hunters": alive * jnp.where(opened == 2, 9.0, opened == actions["prey"][0]),
            "prey": 2.0 * (actions["prey"][0] == state["lit"]),
        }
        terminated = {"hunters": jnp.array([False, True]), "prey": jnp.bool(False)}
        following = self.reset(key) | {"time": state["time"] + 1}
        return jm.Step(following, reward, terminated, following["time"] == 3)


@jm.frozen
class Recall:
    """A cue is shown on the first step, and naming it on the third pays 1. A critic sees it."""

    actions, horizon = 2, 3

    def reset(self, key):
        return jnp.sign(jax.random.normal(key, (2, 1))), jnp.int32(0)

    def observe(self, state):
        return state[0] * (state[1] == 0)

    def global_features(self, state):
        return state[0]

    def step(self, key, state, actions):
        cue, time = state
        reward = 1.0 * (time == 2) * (actions == (cue[:, 0] > 0))
        return jm.Step((cue, time + 1), reward, jnp.full(2, time == 2), jnp.bool(False))


class State(NamedTuple):
    params: jax.Array
    updates: jax.Array


@jm.frozen
class Reinforce:
    """A linear softmax policy, which follows the gradient of its immediate rewards."""

    rate: float = 3.0
    parallel: int = jm.static(default=64)
    unroll: int = jm.static(default=3)

    def inputs(self, view):
        return jnp.concatenate(
            [x.reshape(len(x), -1) for x in jax.tree.leaves(view.observation)], 1
        )

    def init(self, key, team, view):
        return State(jnp.zeros((self.inputs(view).shape[1], team.actions)), jnp.int32(0))

    def policy(self, params, team, view):
        return jax.nn.softmax(self.inputs(view) @ params, where=view.legal)

    def act(self, state, team, key, view, clock):
        prob = self.policy(state.params, team, view)
        return jax.random.categorical(key, jnp.log(prob)), prob

    def update(self, state, team, key, rollout, clock):
        score = jax.nn.one_hot(rollout.action, team.actions) - rollout.extras
        inputs = jax.vmap(self.inputs)(rollout.view)
        gradient = jnp.einsum("tbf,tba,tb->fa", inputs, score, rollout.reward) / rollout.reward.size
        return State(state.params + self.rate * gradient, state.updates + 1)


@jm.frozen
class Remembering(Reinforce):
    """It acts on the sum of what it has seen in this episode."""

    def initial_memory(self, team):
        return jnp.zeros(1)

    def remember(self, params, team, view, actions):
        return self.inputs(view)

    def inputs(self, view):
        return view.memory + view.observation
