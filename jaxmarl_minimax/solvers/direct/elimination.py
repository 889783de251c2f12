"""A Markov chain's total rewards, by state elimination (Grassmann, Taksar and Heyman 1985).

A state's chance of being left is found as a sum, never as 1 less its chance of staying. With no
subtraction, a chain that escapes once in 1e20 steps is solved as accurately as any other.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

_SMALL = 64  # states
_DENSE = 0.1  # the share of pairs of states that are linked
_MOST_DENSE_STATES = 8000
_MOST_LINKS = 30_000_000


def total_rewards(
    moves: sparse.csr_array, ending: Float[np.ndarray, "S"], rewards: Float[np.ndarray, "S R"]
) -> Float[np.ndarray, "S R"]:
    """From each state, for each of R kinds of reward. Play must be able to end from all of them."""
    moves, sides = _without_loops(moves), np.column_stack([ending, rewards])
    rng, eliminated = np.random.default_rng(0), []
    while (states := len(sides)) > _SMALL and moves.nnz < _DENSE * states**2:
        if moves.nnz > _MOST_LINKS:
            raise MemoryError("elimination links too many pairs of states")
        gone = _cheapest_unlinked(moves, rng.permutation(states))
        onward, kept = moves[gone][:, ~gone], moves[~gone]
        leaving = onward.sum(1) + sides[gone, 0]
        onward.data /= np.repeat(leaving, np.diff(onward.indptr))
        own, inward = sides[gone] / leaving[:, None], kept[:, gone]
        moves, sides = _without_loops(kept[:, ~gone] + inward @ onward), sides[~gone] + inward @ own
        eliminated.append((gone, onward, own[:, 1:]))
    if states > _MOST_DENSE_STATES:
        raise MemoryError("elimination links too many pairs of states")

    totals = _dense_totals(moves.toarray(), sides[:, 0], sides[:, 1:])
    for gone, onward, own in reversed(eliminated):
        later, totals = totals, np.empty((len(gone), totals.shape[1]))
        totals[~gone], totals[gone] = later, own + onward @ later
    return totals


def _without_loops(moves: sparse.csr_array) -> sparse.csr_array:
    moves = moves.copy()
    moves.data[moves.indices == sources(moves)] = 0
    moves.eliminate_zeros()
    return moves


def sources(moves: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(moves.shape[0]), np.diff(moves.indptr))


def _cheapest_unlinked(moves: sparse.csr_array, order: np.ndarray) -> Bool[np.ndarray, "S"]:
    """States with no move between them, whose elimination adds few links (Markowitz 1957)."""
    fill = np.diff(moves.indptr).astype(np.int64) * np.bincount(moves.indices, minlength=len(order))
    # States at either end of a chain cost nothing, and a game with no cycles needs no others.
    free = np.count_nonzero(fill == 0) * 100 >= len(fill)
    chosen = fill <= (0 if free else np.median(fill))
    rank, source, target = fill * len(order) + order, sources(moves), moves.indices
    clash = chosen[source] & chosen[target]
    chosen[np.where(rank[source] > rank[target], source, target)[clash]] = False
    return chosen


def _dense_totals(
    moves: Float[np.ndarray, "S S"],
    ending: Float[np.ndarray, "S"],
    rewards: Float[np.ndarray, "S R"],
) -> Float[np.ndarray, "S R"]:
    """Eliminate half of the states at a time, so that the work is in matrix products."""
    if len(moves) <= 1:
        return rewards / ending[:, None]
    half = len(moves) // 2
    across, back, rest = moves[:half, half:], moves[half:, :half], len(moves) - half
    sides = np.concatenate([across, ending[:half, None], rewards[:half]], 1)
    first = _dense_totals(moves[:half, :half], ending[:half] + across.sum(1), sides)
    via = back @ first
    second = _dense_totals(
        moves[half:, half:] + via[:, :rest],
        ending[half:] + via[:, rest],
        rewards[half:] + via[:, rest + 1 :],
    )
    return np.concatenate([first[:, rest + 1 :] + first[:, :rest] @ second, second])
