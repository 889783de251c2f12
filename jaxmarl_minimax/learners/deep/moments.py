"""Running means and variances, which free a learner's settings from the units of its task."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

_RECENCY = 10  # batch n weighs as n ** 9, so the last tenth of a run counts most
_RESOLUTION = 1e-4  # a smaller spread, relative to the mean, may be float32's rounding


class Moments(NamedTuple):
    mean: Float[Array, "*features"]
    variance: Float[Array, "*features"]
    batches: Int[Array, ""]

    @classmethod
    def empty(cls, *features: int) -> "Moments":
        return cls(jnp.zeros(features), jnp.zeros(features), jnp.int32(0))

    @property
    def deviation(self) -> Float[Array, "*features"]:
        return jnp.maximum(jnp.sqrt(self.variance), _RESOLUTION * jnp.abs(self.mean))

    @property
    def inverse(self) -> Float[Array, "*features"]:
        """1 / deviation, or 0 for what has always been 0."""
        return jnp.where(self.deviation > 0, 1 / self.deviation, 0)

    def add(self, batch: Float[Array, "batch *features"], kept: Bool[Array, "batch"]) -> "Moments":
        rate = jnp.where(kept.any(), _RECENCY / (_RECENCY + self.batches), 0)
        mean = masked_mean(batch, kept)
        within, shift = masked_mean((batch - mean[None]) ** 2, kept), mean - self.mean
        variance = (1 - rate) * (self.variance + rate * shift**2) + rate * within
        return Moments(self.mean + rate * shift, variance, self.batches + kept.any())


def masked_mean(
    batch: Float[Array, "batch *features"], kept: Bool[Array, "batch"]
) -> Float[Array, "*features"]:
    """0 if no row is kept."""
    rows = jnp.expand_dims(kept, range(1, batch.ndim))
    return jnp.where(rows, batch, 0).sum(0) / jnp.maximum(kept.sum(), 1)
