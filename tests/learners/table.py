"""A network whose gradient can be worked by hand."""

import dataclasses

import jax.numpy as jnp


@dataclasses.dataclass(frozen=True)
class Table:
    """On a one-hot observation, its output is one row of its parameters."""

    outputs: int

    def init(self, key, seen):
        return jnp.zeros((seen.shape[1], self.outputs))

    def apply(self, params, seen):
        return (seen[:, :, None] * params[None]).sum(1)  # a GPU would round a matrix product
