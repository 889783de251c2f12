"""`jax.random`'s own draws, as native code. XLA takes a quarter of a second to compile each."""

import jax

from jaxmarl_minimax.kernels.primitive import native

bits = native(jax.random.bits, "shape", "dtype")
fold_in = native(jax.random.fold_in)
randint = native(jax.random.randint, "shape", "minval", "maxval")
split = native(jax.random.split, "num")
uniform = native(jax.random.uniform, "shape")
