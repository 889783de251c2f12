"""A pursuer that does not learn, as a yardstick for those that do."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxmarl_minimax.envs.pursuit import MOVES, Pursuit
from jaxmarl_minimax.learners.schedules import Number
from jaxmarl_minimax.pytree import frozen


@frozen
class Scripted:
    """Attraction and repulsion, from the same four numbers that a learner sees.

    The force is `-offset + keep_off * offset / |offset|³ - repulsion * field`. A pursuer takes the
    move that is most in line with it, or stays if no move has a component above `slack`.
    """

    keep_off: Number
    repulsion: Number
    slack: Number

    @classmethod
    def tuned_for(cls, env: Pursuit) -> "Scripted":
        return cls(0.01, 0.005, 0.05)

    def __call__(self, observations: Float[Array, "*batch 4"]) -> Int[Array, "*batch"]:
        offset, field = observations[..., :2], observations[..., 2:]
        cubed = jnp.maximum((offset**2).sum(-1, keepdims=True), 1e-12) ** 1.5
        force = (self.keep_off / cubed - 1) * offset - self.repulsion * field
        along = force @ jnp.array(MOVES).T
        return jnp.where(along.max(-1) > self.slack, along.argmax(-1), 0)
