"""Compile a loop of small operations into one native kernel, on a CPU or a GPU."""

from jaxmarl_minimax.kernels.fusion import once
from jaxmarl_minimax.kernels.indexing import Index, indices, read, write
from jaxmarl_minimax.kernels.primitive import kernel

__all__ = ["Index", "indices", "kernel", "once", "read", "write"]
