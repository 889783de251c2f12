"""Q-networks."""

import functools
from typing import Any, Protocol, runtime_checkable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.pursuit.task import MOVES

_HARMONICS = 3
# Where each length's logarithm turns linear: the default collision radius, and a typical field.
_OFFSET_SCALE, _FIELD_SCALE = 0.1, 3.0


@runtime_checkable
class Network(Protocol):
    """A Flax module, or anything else with these two methods."""

    def init(self, key: Key[Array, ""], inputs: Float[Array, "batch features"], /) -> Any: ...

    def apply(self, params: Any, inputs: Float[Array, "batch features"], /) -> Any: ...


def check_network(network: Any, names: list[str]) -> None:
    if isinstance(network, str):
        checks.check_choice("network", network, names)
    elif isinstance(network, type) or not isinstance(network, Network | None):
        raise ValueError(
            f"network must be a name, or a module with init and apply, not {network!r}"
        )


class MLP(nn.Module):
    """Layers of leaky rectifiers, which a rare large error cannot switch off for good.

    Inside, the batch is the last axis. A CPU then vectorises along it, however narrow the layers.
    """

    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, inputs: Float[Array, "batch features"]) -> Float[Array, "batch outputs"]:
        units = inputs.T.astype(float)
        initial = nn.initializers.lecun_uniform(in_axis=1, out_axis=0)
        for layer, width in enumerate((*self.hidden, self.outputs)):
            weights = self.param(f"weights_{layer}", initial, (width, len(units)), float)
            biases = self.param(f"biases_{layer}", nn.initializers.zeros, (width,), float)
            units = _product(weights, nn.leaky_relu(units) if layer else units) + biases[:, None]
        return units.T


class Embedded(nn.Module):
    """An MLP on a one-hot input, which it takes as an index and never has to spell out."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, index: Int[Array, "batch"]) -> Float[Array, "batch outputs"]:
        first = nn.leaky_relu(nn.Embed(self.inputs, self.hidden[0], param_dtype=float)(index))
        return MLP(self.hidden[1:], self.outputs)(first)


class Compass(nn.Module):
    """A pursuer's Q-values, which turn and flip as its four numbers do.

    An MLP sees only what turning or flipping the plane leaves alone: the lengths of the offset and
    the field, on a log scale, and the angle between them. It gives the value of staying, and the
    value of moving as a short Fourier series in the move's angle from the offset. So each
    transition teaches it about every direction at once.
    """

    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, observations: Float[Array, "batch 4"]) -> Float[Array, "batch 9"]:
        distance, out_x, out_y = _polar(observations[:, 0], observations[:, 1])
        strength, field_x, field_y = _polar(observations[:, 2], observations[:, 3])
        along, across = out_x * field_x + out_y * field_y, out_x * field_y - out_y * field_x
        far, crowded = jnp.log1p(distance / _OFFSET_SCALE), jnp.log1p(strength / _FIELD_SCALE)
        invariants = [far - 1, crowded - 1, crowded * along, crowded * jnp.abs(across)]
        terms = MLP(self.hidden, 2 + 2 * _HARMONICS)(jnp.stack(invariants).T).T

        # Turn each harmonic from the offset's frame into the world's.
        side = jnp.where(across < 0, -1, 1)
        turned, cos, sin = [terms[0], terms[1]], out_x, out_y
        for k in range(1, _HARMONICS + 1):
            even, odd = terms[2 * k], terms[2 * k + 1] * side
            turned += [even * cos - odd * sin, even * sin + odd * cos]
            cos, sin = cos * out_x - sin * out_y, cos * out_y + sin * out_x
        return _product(_fourier_basis().astype(terms.dtype), jnp.stack(turned)).T


@jax.custom_vjp
def _product(weights: Float[Array, "m n"], units: Float[Array, "n batch"]) -> Array:
    """A matrix product. Left to transpose `weights` itself, XLA's CPU gradient is twice as slow."""
    return _exact(weights, units)


_exact = functools.partial(jnp.matmul, precision="highest")  # a GPU's default rounds to TF32
_product.defvjp(
    lambda weights, units: (_exact(weights, units), (weights, units)),
    lambda saved, change: (
        _exact(change, saved[1].T),
        _exact(lax.optimization_barrier(saved[0].T), change),
    ),
)


def _polar(x: Float[Array, "batch"], y: Float[Array, "batch"]) -> tuple[Array, Array, Array]:
    """Length and direction. The zero vector points along x."""
    x = x + 1e-15
    length = jnp.sqrt(x * x + y * y)
    return length, x / length, y / length


def _fourier_basis() -> Float[np.ndarray, "9 terms"]:
    """Over the actions: a constant, staying, and then each harmonic's cosine and sine."""
    moves = np.array(MOVES) @ [1, 1j]
    waves = [part(moves**k) for k in range(1, _HARMONICS + 1) for part in (np.real, np.imag)]
    return np.array([np.ones(len(moves)), moves == 0, *waves]).T
