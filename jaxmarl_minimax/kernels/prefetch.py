"""Asking a CPU for a table's row some time before it is read."""

from collections.abc import Sequence

from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jaxmarl_minimax.kernels.indexing import Index

_LEAST_BYTES = 2**18  # in all. Smaller tables stay in cache
_LEAST_TABLE = 2**15  # in bytes. Asking for a smaller one costs more than it saves
_LONGEST_ROW = 1024  # in bytes. Of a longer one, too little is read

prefetch_p = Primitive("prefetch")
prefetch_p.def_impl(lambda index, *_: index)
prefetch_p.def_abstract_eval(lambda index, *_: index)
batching.primitive_batchers[prefetch_p] = lambda args, axes: (args[0], axes[0])
mlir.register_lowering(prefetch_p, lambda _, index, *__: [index])


def prefetched(index: Index, tables: Sequence[Array]) -> Index:
    """`index`, once that row of each table is on its way to the cache."""
    chosen = [x for x in tables if _LEAST_TABLE <= x.nbytes <= _LONGEST_ROW * len(x)]
    return (
        prefetch_p.bind(index, *chosen) if sum(x.nbytes for x in chosen) >= _LEAST_BYTES else index
    )
