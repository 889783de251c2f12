"""The least total reward of a decision process, by Howard's policy iteration.

Play that never ends is worth the limit of its discounted reward: 0 if it pays nothing, and infinity
if it pays something on average. A total that swings for ever has no value here.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jaxmarl_minimax.solvers.bellman import ROUNDING
from jaxmarl_minimax.solvers.direct.process import Process, Totals

_VANISHING = 1e-100  # a chance of ending that no game can tell from 0, but that bounds every total
_SLIGHT = 1e-9  # one at which float64 can still compare two ways of going on for ever
_MOST_ITERATIONS = 1000
_MOST_SCALES = 4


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
        totals, choice = _improved(process, legal, choice)
        return Reply(*_in_the_limit(totals, process), choice)

    # To stall for ever at no cost is to stop. Policy iteration would see only a tie in it.
    stalls = _stalls(process.moves, endless & (process.reward == 0))
    stopping = _with_stop(process), np.column_stack([legal, stalls.any(1)])
    if (endless & (process.reward != 0)).any():
        _, choice = _improved(stopping[0].discounted(_SLIGHT), stopping[1], choice)
    totals, choice = _improved(stopping[0].discounted(_VANISHING), stopping[1], choice)
    choice = np.where(choice == legal.shape[1], stalls.argmax(1), choice)
    return Reply(*_in_the_limit(totals, process), choice)


def _improved(
    process: Process, legal: Bool[np.ndarray, "S B"], choice: Int[np.ndarray, "S"]
) -> tuple[Totals, Int[np.ndarray, "S"]]:
    """Policy iteration from `choice`, where play ends under every policy."""
    tried: dict[bytes, np.ndarray] = {}
    for _ in range(_MOST_ITERATIONS):
        totals = process.chosen(choice).totals()
        tried[choice.tobytes()] = totals.values
        following = _better_choice(process, legal, choice, totals)
        if (following == choice).all():
            return totals, choice
        # Rounding can lead back to an earlier choice. That is harmless if it was worth the same,
        # unless the search has yet to find a loop that gains without end.
        if (earlier := tried.get(following.tobytes())) is not None:
            gains = (legal & (process.ending <= _VANISHING) & (process.reward < 0)).any()
            if not gains and (abs(earlier - totals.values) <= 1e-10 * totals.sizes).all():
                return totals, choice
            break
        choice = following
    return Totals(*np.full((2, len(choice)), np.nan)), choice


def _better_choice(
    process: Process, legal: Bool[np.ndarray, "S B"], choice: Int[np.ndarray, "S"], totals: Totals
) -> Int[np.ndarray, "S"]:
    """`choice`, changed wherever that is sure to gain.

    A gain of 1e-20 a step is lost in the values' rounding, yet a loop can repeat it until it
    counts. So if none shows, the values become a shaping potential, which leaves only small gains.
    """
    nothing = 1e10 * _VANISHING * process.largest_reward
    for _ in range(_MOST_SCALES):
        doubt = process.rounding(totals.sizes)
        change = np.where(legal, process.advantages(totals.values) + doubt, np.inf)
        if (better := (change.min(1) < -nothing) & (change.argmin(1) != choice)).any():
            return np.where(better, change.argmin(1), choice)
        process = process.shaped(_evened(totals), nothing)
        chain = process.chosen(choice)
        values, sizes = chain.totals() if chain.reward.any() else (chain.reward, chain.reward)
        # What a long loop adds up is out by the same amount in all its states.
        totals = Totals(values, np.minimum(sizes, 100 * (abs(values) + abs(chain.reward).max())))
    return choice


def _evened(totals: Totals) -> Float[np.ndarray, "S"]:
    """The values, with those that are nearly equal made so."""
    order = totals.values.argsort()
    values, sizes = (x[order] for x in totals)
    first = np.append(True, np.diff(values) > 10 * ROUNDING * np.minimum(sizes[1:], sizes[:-1]))
    return values[first][first.cumsum() - 1][order.argsort()]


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
    moves = sparse.csr_array(entries, (reward.size, len(reward)))
    return process._replace(reward=reward, ending=ending, moves=moves)


def _in_the_limit(totals: Totals, process: Process) -> Totals:
    """As the chance of ending vanishes. NaN where a vast total hides its rewards from float64."""
    (values, sizes), reward = totals, process.largest_reward
    endless = sizes > reward * _VANISHING**-0.6
    lost = (sizes > 1e12 * reward) & (abs(values) < (process.precision + 1e-12) * sizes)
    lost |= (sizes > 1e17 * reward) & ~endless & (process.reward.shape[1] > 1)
    values = np.where(endless, np.copysign(np.inf, values), values)
    return Totals(np.where(lost, np.nan, values), np.where(endless, np.inf, sizes))
