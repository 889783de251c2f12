"""What the formats of a matrix game share: numbers, constant sums and the limits on size."""

import contextlib
import math
import re
import reprlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.core.memory import check_fits, free_memory

MOST_PAYOFFS = 4_000_000
_BYTES_A_PAYOFF = 120  # at most, while a game is built from it and checked
_NEGLIGIBLE_BYTES = 2**20  # not worth the time that it takes to ask the system
_ROUNDING = 1e-13

_MINUS, _DASH = "\N{MINUS SIGN}", "\N{EN DASH}"
SIGN = f"[-+{_MINUS}{_DASH}]?"
_DECIMAL = rf"{SIGN}(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE]{SIGN}\d++)?"
_PLAIN = re.compile(r"[-+.0-9eE]*+")
_NUMBER = re.compile(rf"({_DECIMAL})(?: ?/ ?(\d++))?", re.ASCII)


class Matrix(NamedTuple):
    """The row player's payoffs, and whichever labels the file has."""

    payoff: Float[np.ndarray, "A B"]
    row: Sequence[Hashable] | None
    col: Sequence[Hashable] | None


def parse_number(text: str) -> float:
    """A decimal or a fraction. A comma is a decimal mark; the caller decides if one may be."""
    if not (match := _NUMBER.fullmatch(text)):
        raise ValueError(not_a_number(text))
    numerator = float(match[1].replace(_MINUS, "-").replace(_DASH, "-").replace(",", "."))
    denominator = float(match[2] or 1)
    if not (math.isfinite(numerator) and 0 < denominator < math.inf):
        raise ValueError(f"{reprlib.repr(text)} is not a finite number")
    return numerator / denominator


def parse_plain(texts: list[str]) -> Float[np.ndarray, "N"] | None:
    """Many numbers at once, if all are finite decimals. Otherwise each needs `parse_number`."""
    if _PLAIN.fullmatch("".join(texts)):
        with contextlib.suppress(ValueError):
            numbers = np.array(texts, float)
            return numbers if np.isfinite(numbers).all() else None
    return None


def not_a_number(text: str) -> str:
    cause = f"{reprlib.repr(text)} is not a number"
    if "inf" not in text.lower() and "\N{INFINITY}" not in text:
        return cause
    return f"{cause}; to forbid an action, delete it, or use the masks row_legal and col_legal"


def check_size(rows: int, cols: int) -> None:
    if rows * cols > MOST_PAYOFFS:
        raise ValueError(f"the matrix is {rows:,}x{cols:,}; the limit is {MOST_PAYOFFS:,} payoffs")
    check_free_memory(f"{rows:,}x{cols:,} payoffs", rows * cols * _BYTES_A_PAYOFF)


def check_free_memory(what: str, needed: int) -> None:
    if needed > _NEGLIGIBLE_BYTES:
        check_fits(what, needed, "memory", free_memory(), "use a smaller game, or more memory")


def unequal_sums(pairs: Float[np.ndarray, "N 2"]) -> list[tuple[int, float]]:
    """The indices and sums of two pairs that add up differently, or nothing if none do."""
    if not len(pairs):
        return []
    quarters = pairs / 4  # so that no sum overflows
    sums, sizes = quarters.sum(-1), abs(quarters).max(-1)
    base = sizes.argmin()  # the smallest payoffs have the least rounded sum
    odd = np.flatnonzero(abs(sums - sums[base]) > _ROUNDING * sizes)
    return [(int(i), 4 * sums[i].item()) for i in (base, odd[0])] if len(odd) else []
