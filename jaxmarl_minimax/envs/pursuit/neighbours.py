"""What each point of a swarm senses of the others, and how far away the nearest is."""

import functools
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float

from jaxmarl_minimax.envs.pursuit.disturbances import Noise
from jaxmarl_minimax.envs.pursuit.tiles import Points, Totals, fold_nearby
from jaxmarl_minimax.kernels import indices

_MOST_WITHOUT_SEARCH = 64  # up to here, it is quicker to meet every pair


@runtime_checkable
class Sense(Protocol):
    """What one body adds to a few running totals, which are either sums or minima."""

    @property
    def sums(self) -> bool: ...

    @property
    def size(self) -> int: ...

    def felt(
        self, dx: Float[Array, "N"], dy: Float[Array, "N"], seen: Bool[Array, "N"]
    ) -> Totals: ...


class Neighbours(NamedTuple):
    """A point with no others has its nearest at infinity."""

    nearest: Float[Array, "N"]
    totals: Totals


def neighbours(
    points: Float[Array, "N 2"],
    sense: Sense | None = None,
    radius: ArrayLike | None = None,
    noise: Noise | None = None,
    others: Float[Array, "M 2"] | None = None,
) -> Neighbours:
    """Each point senses those within `radius`: of the other points, or else of the `others`."""
    # Each coordinate is made contiguous once: natively by `ravel`, and in XLA by the barrier.
    x, y = lax.optimization_barrier(jnp.split(points.T.ravel(), 2))
    own = met = Points(x, y, indices(len(points)))
    if others is not None:
        met = Points(others[:, 0], others[:, 1], len(points) + indices(len(others)))
    sums = (False, *([sense.sums] * sense.size if sense else []))
    start = tuple(0.0 if summed else jnp.inf for summed in sums)
    # Finite, so that a point, which is infinitely far from itself, is never seen.
    limit = jnp.minimum(jnp.inf if radius is None else radius**2, jnp.finfo(own.x.dtype).max)

    def felt(some: Points, other: Points) -> Totals:
        dx, dy = other.x - some.x, other.y - some.y
        squared = jnp.where(some.number == other.number, jnp.inf, dx * dx + dy * dy)
        if sense is None:
            return (squared,)
        if noise is not None:
            key = jax.random.fold_in(jax.random.fold_in(noise.key, other.number), some.number[0])
            error_x, error_y = noise._replace(key=key).errors(len(dx))
            dx, dy = dx + error_x, dy + error_y
        return squared, *sense.felt(dx, dy, squared <= limit)

    def meet(totals: Totals, some: Points, other: Points) -> Totals:
        terms = zip(sums, totals, felt(some, other), strict=True)
        return tuple(x + y if summed else jnp.where(y < x, y, x) for summed, x, y in terms)

    def all_at_once() -> Totals:
        terms = zip(sums, jax.vmap(functools.partial(felt, own))(met), strict=True)
        return tuple(x.sum(0) if summed else x.min(0) for summed, x in terms)

    def one_by_one() -> Totals:
        first = tuple(jnp.full_like(own.x, x) for x in start)
        return lax.scan(lambda totals, other: (meet(totals, own, other), None), first, met)[0]

    def by_search() -> Totals:
        return fold_nearby(meet, start, own, 0.0 if radius is None else radius)

    local = others is None and (sense is None or radius is not None)
    on_cpu = by_search if local and len(points) > _MOST_WITHOUT_SEARCH else one_by_one
    # XLA vectorises a CPU's loop over the others, but not the same sum written as a reduction.
    squared, *totals = lax.platform_dependent(cpu=on_cpu, default=all_at_once)
    return Neighbours(jnp.sqrt(squared), tuple(totals))


def lengths(vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
