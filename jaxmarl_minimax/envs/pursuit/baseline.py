"""A pursuer that does not learn, as a baseline for those that do."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxmarl_minimax.core.pytree import Number, frozen
from jaxmarl_minimax.envs.pursuit.moves import MOVES

# By swarm size, from scripts/tune_scripted.py.
_TUNED = {
    8: (0.0122, 0.0063, 0.0615),
    16: (0.0113, 0.0078, 0.0828),
    32: (0.0121, 0.0088, 0.1004),
    64: (0.0303, 0.0099, 0.1626),
}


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
    def tuned_for(cls, agents: int) -> "Scripted":
        sizes, settings = np.log(list(_TUNED)), np.transpose(list(_TUNED.values()))
        return cls(*(np.interp(np.log(agents), sizes, x).item() for x in settings))

    def __call__(self, observations: Float[Array, "*batch 4"]) -> Int[Array, "*batch"]:
        offset, field = observations[..., :2], observations[..., 2:]
        cubed = jnp.maximum((offset**2).sum(-1, keepdims=True), 1e-12) ** 1.5
        force = (self.keep_off / cubed - 1) * offset - self.repulsion * field
        along = jnp.matmul(force, jnp.array(MOVES).T, precision="highest")
        return jnp.where(along.max(-1) > self.slack, along.argmax(-1), 0)
