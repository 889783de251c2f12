"""Compile a loop of small operations into one native kernel, on a CPU or a GPU."""

from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.kernels.indexing import Index, indices, read, rewrite_if, write
from jaxmarl_minimax.kernels.primitive import array_kernel, kernel, native, obstacles

__all__ = [
    "Index",
    "array_kernel",
    "indices",
    "kernel",
    "native",
    "obstacles",
    "random",
    "read",
    "rewrite_if",
    "write",
]
