"""Moving payoffs away from both ends of their type's range, by a power of two, which is exact."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Real

Scaled = tuple[Float[Array, "m n"], Float[Array, ""]]


def rescaled(payoff: Real[Array, "m n"]) -> Scaled:
    """`payoff / unit` and `unit`, such that sums of differences neither overflow nor underflow."""
    if not jnp.issubdtype(payoff.dtype, jnp.floating):
        return payoff.astype(jnp.float64), jnp.float64(1)
    limits, integer = jnp.finfo(payoff.dtype), np.dtype(f"int{8 * payoff.dtype.itemsize}")
    number, lift = payoff.dtype.type, 2.0 ** (limits.maxexp // 2 + 1)
    bits = lax.bitcast_convert_type(payoff, integer)
    sizes = bits & np.iinfo(integer).max

    def lifted() -> Scaled:
        # XLA takes subnormal numbers for 0, so they are read from their bits.
        steps = jnp.where(bits < 0, -sizes, sizes).astype(payoff.dtype)
        subnormal = steps * number(lift * float(limits.smallest_subnormal))
        scaled = jnp.where(sizes >> limits.nmant == 0, subnormal, payoff * lift)
        return scaled, jnp.asarray(number(1 / lift))

    # Spelt out for 2x2 games, so that XLA runs a batch of them in one pass.
    largest = functools.reduce(jnp.maximum, sizes.ravel()) if sizes.size == 4 else sizes.max()
    tiny = largest < number(1 / lift).view(integer)
    return lax.cond(tiny, lifted, lambda: (payoff / 4, jnp.asarray(number(4))))
