"""Where bodies start. Each is drawn at random, and drawn again while it is too near another."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, PRNGKeyArray

from jaxmarl_minimax.core.pytree import Number
from jaxmarl_minimax.envs.pursuit.disturbances import polar
from jaxmarl_minimax.envs.pursuit.neighbours import lengths, neighbours

# Discs dropped at random jam when they cover 0.547 of the plane, and slow down long before.
_DENSEST = 0.35
_MOST_ROUNDS = 10_000


def scatter_pursuers(
    key: PRNGKeyArray, count: int, width: Number, gap: Number, bodies: Float[Array, "M 2"]
) -> Float[Array, "N 2"]:
    """In the square of half-side `width`, and at least `gap` from each other and the `bodies`."""

    def too_near(places: Float[Array, "N 2"]) -> Bool[Array, "N"]:
        clearance = neighbours(places).nearest, neighbours(places, others=bodies).nearest
        return jnp.minimum(*clearance) < gap

    def draw(key: PRNGKeyArray) -> Float[Array, "N 2"]:
        return width * jax.random.uniform(key, (count, 2), minval=-1)

    return _by_rejection(key, count, draw, too_near)


def scatter_obstacles(
    key: PRNGKeyArray,
    count: int,
    route: Callable[[Float[Array, ""]], Float[Array, "2"]],
    path: Float[Array, "T 2"],
    reach: Number,
    gap: Number,
) -> Float[Array, "M 2"]:
    """Within `reach` of `route`, from 0 to 1, and at least `gap` from each other and the `path`."""

    def too_near(places: Float[Array, "M 2"]) -> Bool[Array, "M"]:
        from_path = lax.map(lambda place: _distance_to(path, place), places)
        return jnp.minimum(neighbours(places).nearest, from_path) < gap

    def draw(key: PRNGKeyArray) -> Float[Array, "M 2"]:
        along, out, around = jax.random.uniform(key, (3, count))
        return jax.vmap(route)(along) + polar(reach * jnp.sqrt(out), around).T

    return _by_rejection(key, count, draw, too_near)


def area_for(bodies: int, gap: float) -> float:
    """The least in which that many are soon placed, `gap` apart."""
    return bodies * math.pi * (gap / 2) ** 2 / _DENSEST


def _by_rejection(
    key: PRNGKeyArray,
    count: int,
    draw: Callable[[PRNGKeyArray], Float[Array, "N 2"]],
    too_near: Callable[[Float[Array, "N 2"]], Bool[Array, "N"]],
) -> Float[Array, "N 2"]:
    def redraw(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rounds, places, unplaced = loop
        places = jnp.where(unplaced[:, None], draw(jax.random.fold_in(key, rounds)), places)
        return rounds + 1, places, unplaced & too_near(places)

    start = jnp.int32(0), jnp.zeros((count, 2)), jnp.ones(count, bool)
    _, places, unplaced = lax.while_loop(
        lambda loop: loop[2].any() & (loop[0] < _MOST_ROUNDS), redraw, start
    )
    # Only traced settings, which no check can see, can leave a body with no room.
    return jnp.where(unplaced[:, None], jnp.nan, places)


def _distance_to(path: Float[Array, "T 2"], place: Float[Array, "2"]) -> Float[Array, ""]:
    """To the nearest point of the straight pieces that join the path's."""
    piece, offset = path[1:] - path[:-1], place[None] - path[:-1]
    squared = (piece * piece).sum(-1)
    along = jnp.clip((offset * piece).sum(-1) / jnp.where(squared > 0, squared, 1), 0, 1)
    return lengths(offset - along[:, None] * piece).min()
