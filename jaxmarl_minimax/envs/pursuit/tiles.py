"""An exact neighbour search: the swarm cut into tiles of sixteen, which meet only those nearby.

Points are sorted into strips by y, and along each strip by x, so every tile is full however the
density varies. That is sort-tile-recursive packing (Leutenegger, Lopez and Edgington, 1997). A tile
is skipped only if its bounding box is out of reach, so a poor sort costs time and nothing else.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.kernels import Index, indices, read, write

TILE = 16  # the lanes of a CPU's widest vector

Totals = tuple[Array, ...]  # for each point. The first is its squared distance to the nearest


class Points(NamedTuple):
    x: Float[Array, "*N"]
    y: Float[Array, "*N"]
    number: Int[Array, "*N"]


class _Box(NamedTuple):
    left: Float[Array, "*boxes"]
    right: Float[Array, "*boxes"]
    bottom: Float[Array, "*boxes"]
    top: Float[Array, "*boxes"]

    @classmethod
    def round_rows(cls, x: Float[Array, "boxes n"], y: Float[Array, "boxes n"]) -> "_Box":
        return cls(x.min(1), x.max(1), y.min(1), y.max(1))

    def at(self, index: Index) -> "_Box":
        return _Box(*(read(side, index) for side in self))

    def is_within(self, squared: Float[Array, ""], other: "_Box") -> Bool[Array, ""]:
        """True too if either has a NaN."""
        dx = jnp.maximum(jnp.maximum(self.left - other.right, other.left - self.right), 0)
        dy = jnp.maximum(jnp.maximum(self.bottom - other.top, other.bottom - self.top), 0)
        return ~(dx * dx + dy * dy > squared)


def fold_nearby(
    meet: Callable[[Totals, Points, Points], Totals],
    start: tuple[float, ...],
    points: Points,
    radius: ArrayLike,
) -> Totals:
    """Fold `meet(totals, some points, one other)` over the others that can matter to each point.

    Those are the ones within `radius`, and its nearest, however far that is.
    """
    count = len(points.x)
    tiles = math.ceil(count / TILE)
    strips = math.ceil(math.sqrt(tiles))
    per_strip = math.ceil(tiles / strips)
    width = per_strip * TILE

    strip = lax.div(_ranks(_bins(points.y, 4 * width), 4 * width), jnp.int32(width))
    rank = _ranks(strip * width + _bins(points.x, width), strips * width)
    order = jnp.zeros_like(rank).at[rank].set(indices(count), mode="promise_in_bounds")
    # The last point fills the spare lanes. It is met only once.
    order = jnp.concatenate([order, jnp.full(strips * width - count, order[-1])])
    ordered = Points(*(_take(x, order) for x in points))
    tile_boxes = _Box.round_rows(ordered.x.reshape(-1, TILE), ordered.y.reshape(-1, TILE))
    strip_boxes = _Box.round_rows(ordered.x.reshape(-1, width), ordered.y.reshape(-1, width))

    def fold_tile(own: Index, found: Totals) -> Totals:
        members = Points(*(read(x.reshape(-1, TILE), own) for x in ordered))
        box = tile_boxes.at(own)

        def meet_all(tile: Index, totals: Totals) -> Totals:
            def meet_one(place: Index, totals: Totals) -> Totals:
                return meet(totals, members, Points(*(read(x, place) for x in ordered)))

            return lax.fori_loop(
                TILE * tile, jnp.minimum(TILE * (tile + 1), count), meet_one, totals
            )

        totals = meet_all(own, tuple(jnp.full(TILE, x, points.x.dtype) for x in start))
        reach = jnp.maximum(totals[0].max(), radius**2)

        def try_tile(tile: Index, totals: Totals) -> Totals:
            near = (tile != own) & box.is_within(reach, tile_boxes.at(tile))
            return lax.cond(near, meet_all, lambda _, totals: totals, tile, totals)

        def try_strip(strip: Index, totals: Totals) -> Totals:
            first = strip * per_strip
            last = jnp.where(box.is_within(reach, strip_boxes.at(strip)), first + per_strip, first)
            return lax.fori_loop(first, last, try_tile, totals)

        totals = lax.fori_loop(jnp.int32(0), jnp.int32(strips), try_strip, totals)
        return tuple(write(table, x, own) for table, x in zip(found, totals, strict=True))

    blank = (jnp.zeros((tiles, TILE), points.x.dtype),) * len(start)
    found = lax.fori_loop(jnp.int32(0), jnp.int32(tiles), fold_tile, blank)
    return tuple(_take(table.ravel(), rank) for table in found)


def _bins(values: Float[Array, "N"], count: int) -> Int[Array, "N"]:
    """In order of value, and narrowest about the mean, so that stragglers do not take them all."""
    centred = values - values.mean()
    squashed = centred / (jnp.abs(centred) + 2 * jnp.abs(centred).mean())
    return jnp.clip((count / 2 * (1 + squashed)).astype(jnp.int32), 0, count - 1)


def _ranks(bins: Int[Array, "N"], count: int) -> Int[Array, "N"]:
    """Each one's place after a counting sort."""

    def arrive(sizes: Int[Array, "bins"], own: Index) -> tuple[Int[Array, "bins"], Index]:
        earlier = read(sizes, own)
        return write(sizes, earlier + 1, own), earlier

    sizes, earlier = lax.scan(arrive, jnp.zeros(count, jnp.int32), bins)
    firsts = lax.scan(lambda total, size: (total + size, total), jnp.int32(0), sizes)[1]
    return _take(firsts, bins) + earlier


def _take(values: Array, places: Int[Array, "N"]) -> Array:
    return values.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
