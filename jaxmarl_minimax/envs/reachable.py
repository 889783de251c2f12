"""Listing the states that rules written for NumPy arrays can reach, a whole frontier at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Real

Codes = Int[np.ndarray, "states"]


class Expansion(NamedTuple):
    """The tables of some states, with codes as successors. The first four may broadcast."""

    prob: Real[np.ndarray, "#states #A #B #K"]
    reward: Real[np.ndarray, "#states #A #B #K"]
    successor: Int[np.ndarray, "#states #A #B #K"]
    terminal: Bool[np.ndarray, "#states #A #B #K"]
    row_legal: Bool[np.ndarray, "states A"]
    col_legal: Bool[np.ndarray, "states B"]


def reachable(
    starts: Codes, code_count: int, expand: Callable[[Codes], Expansion]
) -> tuple[dict[str, np.ndarray], Codes]:
    """A `MarkovGame`'s tables, and each state's code. Play starts in any of `starts` alike.

    States are numbered as `MarkovGame.from_rules` would: in the order of a breadth-first search.
    """
    numbers, frontier = np.full(code_count, -1, np.int32), starts
    levels, codes, count = [], [], 0
    while len(frontier):
        numbers[frontier] = np.arange(count, count := count + len(frontier))
        codes.append(frontier)
        prob, reward, successor, terminal, rows, cols = expand(frontier)
        used = rows[:, :, None, None] & cols[:, None, :, None] & (prob > 0)
        goes_on = used & ~terminal
        following = np.broadcast_to(successor, goes_on.shape)[goes_on]
        moves = prob * used, reward * used
        levels.append((*moves, used & terminal, rows, cols, goes_on, following))
        frontier = _in_order_of_appearance(following[numbers[following] < 0], code_count)

    *tables, goes_on, following = map(np.concatenate, zip(*levels, strict=True))
    successor = np.zeros(goes_on.shape, np.int32)
    successor[goes_on] = numbers[following]
    named = dict(zip(("prob", "reward", "terminal", "row_legal", "col_legal"), tables, strict=True))
    initial = (np.arange(count) < len(starts)) / len(starts)
    return named | {"successor": successor, "initial": initial}, np.concatenate(codes)


def _in_order_of_appearance(codes: Int[np.ndarray, "n"], code_count: int) -> Codes:
    """Without repeats, and without sorting them all."""
    first = np.full(code_count, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    places: np.ndarray = np.sort(first[first < len(codes)])
    return codes[places]
