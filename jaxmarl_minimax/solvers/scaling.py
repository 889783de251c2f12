"""Moving payoffs away from both ends of their type's range, by a power of two, which is exact."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Real

Scaled = tuple[Float[Array, "m n"], Float[Array, ""]]  # `payoff / unit`, and `unit`


def rescaled(payoff: Real[Array, "m n"]) -> Scaled:
    """So that sums of differences neither overflow nor underflow."""
    if not jnp.issubdtype(payoff.dtype, jnp.floating):
        return payoff.astype(jnp.float64), jnp.float64(1)
    return lax.cond(is_tiny(jnp.abs(payoff[0, 0])), _lifted_if_tiny, shrunk, payoff)


def shrunk(payoff: Float[Array, "m n"]) -> Scaled:
    return payoff / 4, jnp.asarray(4, payoff.dtype)


def is_tiny(size: Float[Array, ""]) -> Bool[Array, ""]:
    """Whether payoffs up to this size have differences that may underflow."""
    return size < 2.0 ** (jnp.finfo(size.dtype).minexp // 2)


def _lifted_if_tiny(payoff: Float[Array, "m n"]) -> Scaled:
    return lax.cond(is_tiny(jnp.abs(payoff).max()), _lifted, shrunk, payoff)


def _lifted(payoff: Float[Array, "m n"]) -> Scaled:
    """XLA takes subnormal numbers for 0, so they are read from their bits."""
    limits, integer = jnp.finfo(payoff.dtype), np.dtype(f"int{8 * payoff.dtype.itemsize}")
    bits, lift = lax.bitcast_convert_type(payoff, integer), 2.0 ** (limits.maxexp // 2)
    sizes = bits & np.iinfo(integer).max
    steps = jnp.where(bits < 0, -sizes, sizes).astype(payoff.dtype)
    subnormal = steps * (lift * float(limits.smallest_subnormal))
    scaled = jnp.where(sizes >> limits.nmant == 0, subnormal, payoff * lift)
    return scaled, jnp.asarray(1 / lift, payoff.dtype)
