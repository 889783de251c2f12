"""The two ways in which a pursuer may sense the other pursuers and the obstacles."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxmarl_minimax.core.pytree import Number
from jaxmarl_minimax.envs.pursuit.disturbances import Noise
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.neighbours import neighbours
from jaxmarl_minimax.envs.pursuit.tiles import Totals

_TOUCHING = 1e-24  # a squared distance. The floor keeps the field finite where two points coincide


@dataclasses.dataclass(frozen=True)
class Field:
    """The gradient of Σ charge / distance, over the bodies within `radius`."""

    radius: Number | None
    charge: Number

    sums = True
    size = 2

    def felt(self, dx: Float[Array, "N"], dy: Float[Array, "N"], seen: Bool[Array, "N"]) -> Totals:
        pull = jnp.where(seen, lax.rsqrt(jnp.maximum(dx * dx + dy * dy, _TOUCHING)) ** 3, 0)
        return dx * pull, dy * pull

    def reading(self, totals: Totals) -> Float[Array, "N 2"]:
        return self.charge * jnp.stack(totals, -1)


@dataclasses.dataclass(frozen=True)
class Ranges:
    """For each move, the gap between where it would land and the nearest body, as that now stands.

    A gap is the distance between centres less `collision_radius`. It is capped where bodies
    beyond `radius` could begin to count.
    """

    radius: Number
    speed: Number
    collision_radius: Number

    sums = False
    size = len(MOVES)

    def felt(self, dx: Float[Array, "N"], dy: Float[Array, "N"], seen: Bool[Array, "N"]) -> Totals:
        """|d - move|² is |d|² - 2 d·move + speed², and `reading` adds the last term."""
        squared = jnp.where(seen, dx * dx + dy * dy, jnp.inf)
        straight, diagonal = 2 * self.speed, math.sqrt(2) * self.speed
        along = straight * dx, diagonal * (dx + dy), straight * dy, diagonal * (dy - dx)
        return squared, *(squared - x for x in along), *(squared + x for x in along)

    def reading(self, totals: Totals) -> Float[Array, "N 9"]:
        squares = totals[0], *(jnp.maximum(x + self.speed**2, 0) for x in totals[1:])
        ranges = [jnp.minimum(jnp.sqrt(x), self.radius - self.speed) for x in squares]
        return jnp.stack([x - self.collision_radius for x in ranges], -1)


class Survey(NamedTuple):
    """A sensor's reading, and the true distances to the nearest pursuer and to any nearer body."""

    reading: Float[Array, "N _size"]
    nearest: Float[Array, "N"]
    clearance: Float[Array, "N"]


def survey(
    sensor: Field | Ranges,
    pursuers: Float[Array, "N 2"],
    obstacles: Float[Array, "M 2"] | None,
    noise: Noise | None,
) -> Survey:
    nearest, totals = neighbours(pursuers, sensor, sensor.radius, noise)
    if obstacles is None:
        return Survey(sensor.reading(totals), nearest, nearest)
    blocked, more = neighbours(pursuers, sensor, sensor.radius, noise, obstacles)
    totals = jax.tree.map(jnp.add if sensor.sums else jnp.minimum, totals, more)
    return Survey(sensor.reading(totals), nearest, jnp.minimum(nearest, blocked))
