"""The scores that need more than one state: who has ever collided, and how each has moved."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, PRNGKeyArray, PyTree, Shaped

from jaxmarl_minimax.core.environment import Step
from jaxmarl_minimax.core.pytree import frozen, unchecked
from jaxmarl_minimax.envs.pursuit.neighbours import lengths


class Record(NamedTuple):
    """A state, and what its episode has been like.

    Attributes:
        crashed: Who has collided so far.
        heading: Each pursuer's last action other than staying, or 0 before it has one.
        moves: How many pursuers moved in the last step.
        sharp_turns: How many of those turned by more than a right angle.
        travel: How far a pursuer went in it, on average.
    """

    state: PyTree
    crashed: Bool[Array, "*N"]
    heading: Int[Array, "*N"]
    moves: Int[Array, "*batch"]
    sharp_turns: Int[Array, "*batch"]
    travel: Float[Array, "*batch"]


@frozen
class Scored:
    """A pursuit whose episodes go on to the horizon. Rewards stop where the episode would have."""

    env: PyTree

    def __getattr__(self, name: str) -> PyTree:
        if name in ("actions", "horizon"):
            return getattr(self.env, name)
        if name in ("legal", "live_agents") and hasattr(self.env, name):  # as a subclass may
            return lambda record: getattr(self.env, name)(record.state)
        raise AttributeError(name)

    def reset(self, key: PRNGKeyArray) -> Record:
        state, none = self.env.reset(key), jnp.int32(0)
        heading = jnp.zeros(self.env.agents, jnp.int32)
        return Record(state, jnp.zeros_like(state.collided), heading, none, none, jnp.zeros(()))

    def observe(self, record: Record) -> PyTree:
        return self.env.observe(record.state)

    def step(self, key: PRNGKeyArray, record: Record, actions: Int[Array, "N"]) -> Step:
        step = unchecked(self.env, collision_ends="collided").step(key, record.state, actions)
        moved, eighths = actions > 0, jnp.abs(actions - record.heading)
        sharp = moved & (record.heading > 0) & (eighths > 2) & (eighths < 6)
        later = Record(
            step.state,
            record.crashed | step.state.collided,
            jnp.where(moved, actions, record.heading),
            moved.sum(dtype=jnp.int32),
            sharp.sum(dtype=jnp.int32),
            lengths(step.state.pursuers - record.state.pursuers).mean(),
        )
        if self.env.collision_ends == "collided":
            return step._replace(state=later)
        reward = jnp.where(record.crashed.any(), 0, step.reward)
        return Step(later, reward, step.terminated & ~step.state.collided, step.truncated)

    def measure(self, record: Record) -> dict[str, Array]:
        tallies = {name: getattr(record, name) for name in ("moves", "sharp_turns", "travel")}
        return self.env.measure(record.state) | tallies | {"safe": (~record.crashed).mean()}

    def summarise(self, measured: dict[str, Shaped[Array, "episodes steps"]]) -> dict[str, Array]:
        half = {name: x[:, self.horizon // 2 :] for name, x in measured.items()}
        return self.env.summarise(measured) | {
            "safe": measured["safe"][:, -1].mean(),
            "final_distance": measured["distance"][:, 3 * self.horizon // 4 :].mean(),
            "sharp_turns": half["sharp_turns"].mean() / jnp.maximum(half["moves"].mean(), 1e-30),
            "travel": half["travel"].mean(),
        }
