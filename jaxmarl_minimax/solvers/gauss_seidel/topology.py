"""Numbering the states of a game with no cycles so that every move leads to a higher number."""

import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.solvers.bellman import Game


def forward_order(game: Game) -> Int[np.ndarray, "S"] | None:
    """The states in such an order; or None, if play can return to one."""
    successor, states = np.asarray(game.successor), len(game.initial)
    rows, cols = np.asarray(game.row_legal), np.asarray(game.col_legal)
    for count in (min(states, 256), states):  # most games with cycles show one at once
        possible = (np.asarray(game.prob)[:count] > 0) & ~np.asarray(game.terminal)[:count]
        possible &= rows[:count, :, None, None] & cols[:count, None, :, None]
        counts, targets = possible.reshape(count, -1).sum(1), successor[:count][possible]
        sources = np.arange(count, dtype=np.int32).repeat(counts)
        if (sources == targets).any():
            return None
    if (sources < targets).all():
        return np.arange(states, dtype=np.int32)

    # Kahn's algorithm, a whole frontier at a time.
    waiting, ends = np.bincount(targets, minlength=states), counts.cumsum()
    order = [np.flatnonzero(waiting == 0)]
    while len(frontier := order[-1]):
        lengths = counts[frontier]
        edges = np.arange(lengths.sum()) + (ends[frontier] - lengths.cumsum()).repeat(lengths)
        reached, times = np.unique(targets[edges], return_counts=True)
        waiting[reached] -= times
        order.append(reached[waiting[reached] == 0])
    return None if waiting.any() else np.concatenate(order).astype(np.int32)
