"""Indexing by a traced position, without the bounds handling and scatters of `x.at[i]`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Int

Index = Int[Array, ""]


def read(table: Array, *index: ArrayLike) -> Array:
    """`table[index]`. An index that is out of range, such as -1, gives the last entry."""
    rest = table.shape[len(index) :]
    sizes = (1,) * len(index) + rest
    block = lax.dynamic_slice(table, _corner(table, index), sizes, allow_negative_indices=False)
    return block.reshape(rest)


def write(table: Array, value: ArrayLike, *index: ArrayLike) -> Array:
    """`table.at[index].set(value)`, for indices that are in range."""
    block = jnp.asarray(value, table.dtype).reshape((1,) * len(index) + table.shape[len(index) :])
    return lax.dynamic_update_slice(
        table, block, _corner(table, index), allow_negative_indices=False
    )


def rewrite_if[Tables, Result](
    condition: Bool[Array, ""],
    rewrite: Callable[[Tables], tuple[Tables, Result]],
    otherwise: Callable[[], Result],
    tables: Tables,
    index: Index,
) -> tuple[Tables, Result]:
    """A `cond` whose first branch also replaces row `index` of each table, which it is handed."""
    rows = jax.tree.map(lambda table: read(table, index), tables)

    def written(new: Tables, result: Result) -> tuple[Tables, Result]:
        return jax.tree.map(lambda table, row: write(table, row, index), tables, new), result

    # A CPU then never touches rows that stay. Under `vmap`, that form would copy whole tables.
    return lax.platform_dependent(
        cpu=lambda: lax.cond(
            condition, lambda: written(*rewrite(rows)), lambda: (tables, otherwise())
        ),
        default=lambda: written(
            *lax.cond(condition, lambda: rewrite(rows), lambda: (rows, otherwise()))
        ),
    )


def indices(length: int) -> Int[Array, "length"]:
    """`arange`, in 32 bits even inside a kernel."""
    return jnp.arange(length, dtype=jnp.int32)


def _corner(table: Array, index: tuple[ArrayLike, ...]) -> list[Array]:
    # XLA clamps each index to the table. An unsigned one needs that on one side only.
    corner = *index, *[0] * (table.ndim - len(index))
    return [jnp.asarray(i, jnp.int32).astype(jnp.uint32) for i in corner]
