"""Lists of outcomes, from dense or sparse tables with an entry for every next state."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, runtime_checkable

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Numbers, Table
from jaxmarl_minimax.envs.listing import MOST_OUTCOMES
from jaxmarl_minimax.envs.tables import as_table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Shape = tuple[int, int, int]  # S, A and B


@runtime_checkable
class SparseMatrix(Protocol):
    """Any of SciPy's, which is slow to import."""

    def tocoo(self) -> object: ...


Sparse = SparseMatrix | Sequence[SparseMatrix] | Sequence[Sequence[SparseMatrix]]


def outcome_tables(
    reward: Table | Sparse,
    transition: Table | Sparse,
    row_legal: Table | None,
    col_legal: Table | None,
) -> tuple[Numbers, Numbers, Numbers]:
    """`reward`, `successor` and `prob` as `[S, A, B, K]`, for `MarkovGame.from_dense`."""
    rewards = reward if _is_sparse(reward) else _dense_reward(reward)
    if not _is_sparse(transition):
        transition = as_table("transition", transition, "[S, A, B, S]")
    shape = _shape(rewards, transition)
    prob: Numbers
    if isinstance(transition, jax.core.Tracer):
        prob = transition
        checks.check_shape("transition", prob, (*shape, shape[0]), "[S, A, B, S]")
        successor = np.broadcast_to(np.arange(shape[0]), prob.shape)
    else:
        legal = (
            None if checks.is_traced(row_legal, col_legal) else _legal(shape, row_legal, col_legal)
        )
        successor, prob = _outcomes(_stacked("transition", transition, shape), shape, legal)
    if isinstance(rewards, Array | np.ndarray) and not _is_list(rewards):
        joint = (index[..., None] for index in np.indices(shape, sparse=True))
        return rewards[(*joint, successor % rewards.shape[-1])], successor, prob
    rows = np.arange(prob.size) // prob.shape[-1]
    paid = _stacked("reward", rewards, shape)[rows, successor.ravel()]
    return paid.reshape(prob.shape), successor, prob


def _dense_reward(reward: object) -> Numbers:
    """As `[S, A, B, S]`, or `[S, A, B, 1]` if it does not depend on the next state."""
    table = checks.real_array("reward", reward)
    if not table.size or not (
        table.ndim == 3 or (table.ndim == 4 and table.shape[3] == len(table))
    ):
        raise ValueError(f"reward must have shape [S, A, B] or [S, A, B, S], not {table.shape}")
    return table if table.ndim == 4 else table[..., None]


def _is_sparse(table: object) -> bool:
    return hasattr(table, "tocoo") or (_is_list(table) and any(map(_is_sparse, table)))


def _is_list(table: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(table, list | tuple) or getattr(table, "dtype", None) == np.dtype(object)


def _shape(*tables: Any) -> Shape:
    """From the first table that tells the two players' actions apart."""
    for table in tables:
        if getattr(table, "ndim", None) == 4:
            return table.shape[:3]
        if _is_sparse(table) and _is_list(table) and _is_list(table[0]):
            return table[0][0].shape[0], len(table), len(table[0])
    raise ValueError(
        "neither reward nor transition tells the two players' actions apart: give reward as"
        " [S, A, B], or a sparse [S, S] for each pair of actions as transition[a][b]"
    )


def _stacked(name: str, table: Any, shape: Shape) -> "csr_array":
    """`table` as a sparse `[S * A * B, S]`."""
    from scipy import sparse

    states, pairs = shape[0], shape[1] * shape[2]
    if not _is_sparse(table):
        checks.check_shape(name, table, (*shape, states), "[S, A, B, S]")
        table = table.astype(np.promote_types(np.float32, table.dtype), copy=False)
    elif _is_list(table):
        lines = list(table) if _is_list(table[0]) else [table]
        blocks = [sparse.csr_array(block) for line in lines for block in line]
        counts = [len(line) for line in lines]
        if counts not in ([pairs], [shape[2]] * shape[1]) or {x.shape for x in blocks} != {
            (states,) * 2
        }:
            raise ValueError(
                f"{name}[a][b] must be [S, S] for each a and b, with [S, A, B] = {shape}"
            )
        order = np.arange(pairs * states).reshape(pairs, states).T.ravel()
        table = sparse.vstack(blocks, "csr")[order]
    elif table.ndim != 4 or table.shape != (*shape, states):
        checks.check_shape(name, table, (states * pairs, states), "[S * A * B, S]")
    stacked = sparse.csr_array(table.reshape(states * pairs, states), copy=True)
    stacked.sum_duplicates()
    stacked.eliminate_zeros()
    return stacked


def _legal(
    shape: Shape, row_legal: Table | None, col_legal: Table | None
) -> Bool[np.ndarray, "S A B"]:
    def mask(
        name: str, given: Table | None, actions: int, axes: str
    ) -> Bool[np.ndarray, "S actions"]:
        table = np.ones((shape[0], actions)) if given is None else as_table(name, given, axes)
        checks.check_shape(name, table, (shape[0], actions), axes)
        return np.asarray(table) != 0

    rows = mask("row_legal", row_legal, shape[1], "[S, A]")
    return rows[:, :, None] & mask("col_legal", col_legal, shape[2], "[S, B]")[:, None, :]


def _outcomes(
    transition: "csr_array", shape: Shape, legal: Bool[np.ndarray, "S A B"] | None
) -> tuple[np.ndarray, np.ndarray]:
    """`successor` and `prob`. A fault is named here, by its place in `transition`."""
    entries = transition.tocoo()
    rows, successors, probs = entries.row, entries.col, entries.data
    if legal is not None:
        unsound = ~(np.isfinite(probs) & (probs >= 0))
        for i in np.flatnonzero(unsound & legal.flat[rows])[:1]:
            place = ", ".join(map(str, (*np.unravel_index(rows[i], shape), successors[i])))
            raise ValueError(
                f"transition[{place}] is {probs[i]:.7g}; a probability must be in [0, 1]"
            )
        rows, successors, probs = (x[~unsound] for x in (rows, successors, probs))
        totals = np.bincount(rows, probs, legal.size).reshape(*shape, 1)
        checks.check_distributions("transition", totals, legal)
    counts = np.bincount(rows, minlength=transition.shape[0]).reshape(shape)
    checks.check_count("S * A * B * K", counts.size * int(counts.max()), 0, MOST_OUTCOMES)
    used = np.arange(counts.max(initial=1)) < counts[..., None]
    successor, prob = np.zeros(used.shape, np.int32), np.zeros(used.shape)
    successor[used], prob[used] = successors, probs
    return successor, prob
