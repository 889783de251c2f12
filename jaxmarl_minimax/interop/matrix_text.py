"""What the text formats of a matrix game share: numbers, labels and the limit on size."""

import math
import re
import reprlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

MOST_PAYOFFS = 4_000_000

_MINUS, _DASH = "\N{MINUS SIGN}", "\N{EN DASH}"
_SIGN = f"[-+{_MINUS}{_DASH}]?"
_DECIMAL = rf"{_SIGN}(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE]{_SIGN}\d++)?"
NUMBER = re.compile(rf"({_DECIMAL})(?: ?/ ?(\d++))?", re.ASCII)


class Matrix(NamedTuple):
    """The row player's payoffs, and whichever labels the file has."""

    payoff: Float[np.ndarray, "A B"]
    row: list[str] | None
    col: list[str] | None


def parse_number(text: str) -> float:
    """A decimal or a fraction. A comma is a decimal mark; the caller decides if one may be."""
    if not (match := NUMBER.fullmatch(text)):
        raise ValueError(f"{reprlib.repr(text)} is not a number{_advice(text)}")
    numerator = float(match[1].replace(_MINUS, "-").replace(_DASH, "-").replace(",", "."))
    denominator = float(match[2] or 1)
    if not (math.isfinite(numerator) and 0 < denominator < math.inf):
        raise ValueError(f"{reprlib.repr(text)} is not a finite number")
    return numerator / denominator


def _advice(text: str) -> str:
    if "inf" not in text.lower() and "\N{INFINITY}" not in text:
        return ""
    return "; to forbid an action, delete it, or use a MarkovGame's masks row_legal and col_legal"


def check_size(rows: int, cols: int) -> None:
    if rows * cols > MOST_PAYOFFS:
        raise ValueError(f"the matrix is {rows:,}x{cols:,}; the limit is {MOST_PAYOFFS:,} payoffs")


def action_names(labels: Iterable[str]) -> list[str]:
    """Files may leave labels empty or repeat them. Those gain their place, counted from 1."""
    names: dict[str, None] = {}
    for place, label in enumerate(labels, 1):
        name = label or str(place)
        while name in names:
            name += f" ({place})"
        names[name] = None
    return list(names)
