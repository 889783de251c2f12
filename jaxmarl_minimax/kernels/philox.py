"""Random bits as a function of (key, counter), cheap enough to draw inside a kernel.

`jax.random` is fast on large arrays, but for four numbers it costs more than a Minimax-Q update.
This is Philox-4x32-10 (Salmon et al. 2011, "Parallel random numbers: as easy as 1, 2, 3").
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Int, UInt32

from jaxmarl_minimax.kernels.indexing import indices, read

Bits = UInt32[Array, "..."]
Words = tuple[Bits, Bits, Bits, Bits]

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_BLOCK = 128


def philox(key: UInt32[Array, "2"], *counter: ArrayLike) -> Words:
    """Four random words for a counter of up to four words. Needs the 64-bit types of a kernel."""

    def mix(loop: tuple[Bits, Words]) -> tuple[Bits, Words]:
        done, (a, b, c, d) = loop
        left, right = (key[i] + done * _KEY_STEPS[i] for i in range(2))
        (a_high, a_low), (c_high, c_low) = map(_wide_product, (a, c), _MULTIPLIERS)
        return done + 1, (c_high ^ b ^ left, c_low, a_high ^ d ^ right, a_low)

    # A loop, since XLA would copy unrolled rounds into every use of their result.
    a, b, c, d = jnp.broadcast_arrays(*map(jnp.uint32, (*counter, 0, 0, 0)[:4]))
    return lax.while_loop(lambda loop: loop[0] < 10, mix, (jnp.uint32(0), (a, b, c, d)))[1]


def random_loop[Carry](
    key: UInt32[Array, "2"],
    start: Int[Array, ""],
    stop: Int[Array, ""],
    body: Callable[[Int[Array, ""], Words, Carry], Carry],
    carry: Carry,
) -> Carry:
    """`lax.fori_loop`, whose body is also handed `philox(key, step)`."""

    def step_by_step(carry: Carry) -> Carry:
        return lax.fori_loop(start, stop, lambda step, x: body(step, philox(key, step), x), carry)

    def next_block(loop: tuple[Array, Carry]) -> tuple[Array, Carry]:
        first, carry = loop
        last = first + jnp.minimum(stop - first, _BLOCK)
        block = jnp.stack(philox(key, first + indices(_BLOCK)), -1)

        def take_step(step: Array, carry: Carry) -> Carry:
            a, b, c, d = read(block, step - first)
            return body(step, (a, b, c, d), carry)

        return last, lax.fori_loop(first, last, take_step, carry)

    def block_by_block(carry: Carry) -> Carry:
        return lax.while_loop(lambda loop: loop[0] < stop, next_block, (start, carry))[1]

    # The words are the same either way. A CPU draws a block of them with vector instructions.
    return lax.platform_dependent(carry, cpu=block_by_block, default=step_by_step)


def _wide_product(word: Bits, multiplier: np.uint64) -> tuple[Bits, Bits]:
    product = word.astype(jnp.uint64) * multiplier
    return (product >> 32).astype(jnp.uint32), product.astype(jnp.uint32)
