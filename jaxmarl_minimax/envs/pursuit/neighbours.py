"""What each point of a swarm feels of the others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Float

_TOUCHING = 1e-12  # a squared distance. The floor keeps the field finite where two points coincide


class Neighbours(NamedTuple):
    """The gradient of Σ 1 / distance over the others in range, and the distance to the nearest."""

    field: Float[Array, "N 2"]
    nearest: Float[Array, "N"]


def neighbours(points: Float[Array, "N 2"], radius: ArrayLike = jnp.inf) -> Neighbours:
    """The field counts points within `radius`. A point on its own has its nearest at infinity."""
    x, y = lax.optimization_barrier(tuple(points.T))
    index = jnp.arange(len(points))

    def felt_from(other: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        other_x, other_y, other_index = other
        dx, dy = other_x - x, other_y - y
        squared = dx * dx + dy * dy
        pull = jnp.where(squared <= radius**2, lax.rsqrt(jnp.maximum(squared, _TOUCHING)) ** 3, 0)
        return dx * pull, dy * pull, jnp.where(index == other_index, jnp.inf, squared)

    def all_at_once() -> tuple[Array, Array, Array]:
        along_x, along_y, squared = jax.vmap(felt_from)((x, y, index))
        return along_x.sum(0), along_y.sum(0), squared.min(0)

    def add(totals: tuple[Array, ...], other: tuple[Array, Array, Array]) -> tuple[tuple, None]:
        along_x, along_y, squared = felt_from(other)
        return (totals[0] + along_x, totals[1] + along_y, jnp.minimum(totals[2], squared)), None

    def one_by_one() -> tuple[Array, ...]:
        start = jnp.zeros_like(x), jnp.zeros_like(x), jnp.full_like(x, jnp.inf)
        return lax.scan(add, start, (x, y, index))[0]

    # XLA vectorises a CPU's loop over the others, but not the same sum written as a reduction.
    along_x, along_y, squared = lax.platform_dependent(cpu=one_by_one, default=all_at_once)
    return Neighbours(jnp.stack([along_x, along_y], -1), jnp.sqrt(squared))
