"""The built-in networks."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, PyTree


class MLP(nn.Module):
    """A multi-layer perceptron of leaky ReLUs, as a Flax module: the built-in learners' network.

    It takes any pytree of `[batch, ...]` arrays, flattened and joined, and gives
    `[batch, outputs]`. Inside, the batch is the last axis, so a CPU vectorises along it however
    narrow the layers. A rare large error cannot switch a leaky unit off for good.

    Attributes:
        hidden: The width of each hidden layer.
        outputs: The width of the last layer, which is linear.

    Example:
        >>> import jax, numpy as np, jaxmarl_minimax as jm
        >>> network, inputs = jm.MLP(hidden=(16,), outputs=3), np.ones((5, 4))
        >>> params = jax.eval_shape(network.init, jax.random.key(0), inputs)
        >>> jax.eval_shape(network.apply, params, inputs).shape
        (5, 3)
    """

    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, inputs: PyTree) -> Float[Array, "batch outputs"]:
        units = flattened(inputs)
        initial = nn.initializers.lecun_uniform(in_axis=1, out_axis=0)
        for layer, width in enumerate((*self.hidden, self.outputs)):
            weights = self.param(f"weights_{layer}", initial, (width, len(units)), float)
            biases = self.param(f"biases_{layer}", nn.initializers.zeros, (width,), float)
            units = product(weights, nn.leaky_relu(units) if layer else units) + biases[:, None]
        return units.T


class Embedded(nn.Module):
    """An MLP on a one-hot input, given as an index: its first layer is an embedding."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, index: Int[Array, "batch"]) -> Float[Array, "batch outputs"]:
        first = nn.leaky_relu(nn.Embed(self.inputs, self.hidden[0], param_dtype=float)(index))
        return MLP(self.hidden[1:], self.outputs)(first)


def flattened(inputs: PyTree) -> Float[Array, "features batch"]:
    return jnp.concatenate([x.reshape(len(x), -1).T.astype(float) for x in jax.tree.leaves(inputs)])


@jax.custom_vjp
def product(weights: Float[Array, "m n"], units: Float[Array, "n batch"]) -> Array:
    """A matrix product. Left to transpose `weights` itself, XLA's CPU gradient is twice as slow."""
    return _exact(weights, units)


_exact = functools.partial(jnp.matmul, precision="highest")  # a GPU's default rounds to TF32
product.defvjp(
    lambda weights, units: (_exact(weights, units), (weights, units)),
    lambda saved, change: (
        _exact(change, saved[1].T),
        _exact(lax.optimization_barrier(saved[0].T), change),
    ),
)
