"""How a table's states are linked: whether play can return to one, and how far its moves go."""

import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.solvers.bellman import Game

_SAMPLED_STATES = 256
_NEAR = 1 / 8  # of the states. Half of all random moves go over twice as far


def moves_are_local(game: Game) -> bool:
    """Whether most lead to a nearby number. Only then does a sweep carry values far."""
    states = len(game.initial)
    sources, targets = _moves(game, states // _SAMPLED_STATES + 1)
    return bool(2 * np.count_nonzero(abs(targets - sources) <= _NEAR * states) >= len(sources))


def forward_order(game: Game) -> Int[np.ndarray, "S"] | None:
    """The states, so ordered that every move leads to a later one; or None, if there is a cycle."""
    states = len(game.initial)
    for stride in (states // _SAMPLED_STATES + 1, 1):  # most games with cycles show one at once
        sources, targets = _moves(game, stride)
        if (sources == targets).any():
            return None
    if (sources < targets).all():
        return np.arange(states, dtype=np.int32)

    # Kahn's algorithm, a whole frontier at a time.
    waiting, counts = (np.bincount(x, minlength=states) for x in (targets, sources))
    order, ends = [np.flatnonzero(waiting == 0)], counts.cumsum()
    while len(frontier := order[-1]):
        lengths = counts[frontier]
        edges = np.arange(lengths.sum()) + (ends[frontier] - lengths.cumsum()).repeat(lengths)
        reached, times = np.unique(targets[edges], return_counts=True)
        waiting[reached] -= times
        order.append(reached[waiting[reached] == 0])
    return None if waiting.any() else np.concatenate(order).astype(np.int32)


def _moves(game: Game, stride: int) -> tuple[Int[np.ndarray, "moves"], Int[np.ndarray, "moves"]]:
    """Where each possible move starts and ends, from every `stride`th state in order."""
    tables = game.prob, game.terminal, game.successor, game.row_legal, game.col_legal
    prob, terminal, successor, rows, cols = (np.asarray(x)[::stride] for x in tables)
    possible = (prob > 0) & ~terminal & rows[:, :, None, None] & cols[:, None, :, None]
    counts = np.count_nonzero(possible.reshape(len(possible), -1), 1)
    sources = np.arange(0, len(game.initial), stride, dtype=np.int32).repeat(counts)
    return sources, successor[possible].astype(np.int32, copy=False)
