"""The least total reward of a decision process, by Howard's policy iteration.

Play that never ends is worth the limit of its discounted reward: 0 if it pays nothing, and infinity
if it pays something on average. A total that swings for ever has no value here.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jaxmarl_minimax.solvers.direct.process import Process, Totals

_VANISHING = 1e-100  # a chance of ending that no game can tell from 0, but that bounds every total
_SLIGHT = 1e-9  # one at which float64 can still compare two ways of going on for ever
_MOST_ITERATIONS = 1000


class Reply(NamedTuple):
    """`values` may be infinite or NaN. `sizes` are the expected sums of the rewards' sizes."""

    values: Float[np.ndarray, "S"]
    sizes: Float[np.ndarray, "S"]
    choice: Int[np.ndarray, "S"]


def best_reply(
    process: Process, legal: Bool[np.ndarray, "S B"], guess: Int[np.ndarray, "S"] | None = None
) -> Reply:
    """The minimiser's best action in each state, found by starting from `guess`."""
    choice = legal.argmax(1) if guess is None else guess
    endless = legal & (process.ending == 0)
    if not endless.any():
        totals, choice = improved(process, legal, choice)
        return Reply(*totals, choice)

    # To stall for ever at no cost is to stop. Policy iteration would see only a tie in it.
    stalls = _stalls(process.moves, endless & (process.reward == 0))
    stopping = _with_stop(process), np.column_stack([legal, stalls.any(1)])
    if (endless & (process.reward != 0)).any():
        _, choice = improved(stopping[0].discounted(_SLIGHT), stopping[1], choice)
    totals, choice = improved(stopping[0].discounted(_VANISHING), stopping[1], choice)
    choice = np.where(choice == legal.shape[1], stalls.argmax(1), choice)
    return Reply(*_in_the_limit(totals, abs(process.reward[legal]).max()), choice)


def improved(
    process: Process, legal: Bool[np.ndarray, "S B"], choice: Int[np.ndarray, "S"]
) -> tuple[Totals, Int[np.ndarray, "S"]]:
    """Policy iteration from `choice`, where play ends under every policy."""
    tried, best = set(), None
    while choice.tobytes() not in tried:
        if len(tried) == _MOST_ITERATIONS:
            return Totals(*np.full((2, len(choice)), np.nan)), choice
        tried.add(choice.tobytes())
        totals = process.chosen(choice).totals()
        # Only rounding can make a step worse. It then ends in a cycle, of which the best is kept.
        if best is None or not (totals.values - best[0].values).sum() > 0:
            best = totals, choice
        advantage, doubt = process.advantages(totals)
        advantage = np.where(legal, advantage + doubt, np.inf)
        following = np.where(advantage.min(1) < 0, advantage.argmin(1), choice)
        if (following == choice).all():
            return totals, choice
        choice = following
    assert best is not None
    return best


def _stalls(moves: sparse.csr_array, free: Bool[np.ndarray, "S B"]) -> Bool[np.ndarray, "S B"]:
    """Those `free` actions after which there is always another."""
    while (lost := free & (moves @ ~free.any(1) > 0).reshape(free.shape)).any():
        free = free & ~lost
    return free


def _with_stop(process: Process) -> Process:
    """With one more action, which ends play and pays nothing."""
    counts = np.diff(process.moves.indptr).reshape(process.reward.shape)
    reward, ending, counts = (
        np.pad(table, ((0, 0), (0, 1)), constant_values=value)
        for table, value in [(process.reward, 0), (process.ending, 1), (counts, 0)]
    )
    entries = process.moves.data, process.moves.indices, np.append(0, counts.cumsum())
    return Process(reward, ending, sparse.csr_array(entries, (reward.size, len(reward))))


def _in_the_limit(totals: Totals, largest_reward: float) -> Totals:
    values, sizes = totals
    endless = sizes > largest_reward * _VANISHING**-0.6
    drift = np.where(abs(values) > 1e-12 * sizes, np.copysign(np.inf, values), np.nan)
    return Totals(np.where(endless, drift, values), np.where(endless, np.inf, sizes))
