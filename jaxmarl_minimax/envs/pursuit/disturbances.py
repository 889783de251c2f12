"""The pursuit's latency, noise and obstacles. Each is one value, or a range to draw from."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, PRNGKeyArray, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import Number

Count = int | tuple[int, int]
Deviation = Number | tuple[Number, Number]


class Disturbances(NamedTuple):
    """One episode's."""

    latency: Int[Array, "*batch"]
    obstacles: Int[Array, "*batch"]
    sensor_noise: Float[Array, "*batch"]
    motion_noise: Float[Array, "*batch"]


class Noise(NamedTuple):
    """Independent Gaussian error on each coordinate."""

    key: PRNGKeyArray
    deviation: Float[Array, ""]

    def errors(self, count: int) -> Float[Array, "2 count"]:
        """By Box and Muller's method, which is far less code than `jax.random.normal`'s."""
        out, around = jax.random.uniform(self.key, (2, count))
        return self.deviation * polar(jnp.sqrt(-2 * jnp.log(1 - out)), around)


def polar(length: Float[Array, "N"], turns: Float[Array, "N"]) -> Float[Array, "2 N"]:
    return jnp.stack([length * part(2 * jnp.pi * turns) for part in (jnp.cos, jnp.sin)])


def draw(
    key: PRNGKeyArray, counts: Sequence[Count], deviations: Sequence[Deviation]
) -> Disturbances:
    """Uniformly from each range, ends included."""

    def between(low: Number, high: Number) -> Float[Array, ""]:
        return low + next(shares) * (high - low)

    shares = iter(jax.random.uniform(key, (len(counts) + len(deviations),)))
    whole = [jnp.minimum(jnp.int32(between(ends(x)[0], most(x) + 1)), most(x)) for x in counts]
    return Disturbances(*whole, *(between(*ends(x)) for x in deviations))


def ends(setting: PyTree) -> tuple[PyTree, PyTree]:
    return setting if isinstance(setting, tuple) else (setting, setting)


def most(setting: PyTree) -> PyTree:
    return ends(setting)[1]


def checked(name: str, setting: PyTree, largest_count: int | None = None) -> Count | Deviation:
    """One value or `(low, high)`: a count, if it has a largest, or else a length."""
    is_range = isinstance(setting, tuple | list) or np.ndim(setting) == 1
    values = list(setting) if is_range else [setting]
    for value in values:
        if largest_count is None:
            checks.check_number(name, value, 0)
        else:
            checks.check_count(name, value, 0, largest_count)
    if largest_count is not None:
        values = list(map(int, values))
    if is_range and (len(values) != 2 or (not checks.is_traced(values) and values[0] > values[1])):
        raise ValueError(f"{name} must be one value, or a range (low, high), not {setting!r}")
    return tuple(values) if is_range else values[0]
