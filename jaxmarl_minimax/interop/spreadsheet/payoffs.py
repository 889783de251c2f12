"""Cells as payoffs. How a number is written, and whether cells hold pairs, is one choice a file."""

import math
import re
import reprlib
from collections.abc import Callable, Iterable

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.interop.matrix_text import (
    check_free_memory,
    not_a_number,
    parse_plain,
    unequal_sums,
)
from jaxmarl_minimax.interop.spreadsheet import cells
from jaxmarl_minimax.interop.spreadsheet.options import Options, how_to_set

Fault = Callable[[int, str], ValueError]  # from a cell's index and a cause, to the error to raise

_BYTES_TO_PARSE_ONE = 600
_HOLE = "the payoff is missing"
_TWO_MARKS = re.compile(r"[.,]\d+[.,]")
_DECIMAL_ADVICE = how_to_set("decimal", {"point": "for 1,234.5", "comma": "for 1.234,5"})


def read_payoffs(texts: list[str], fault: Fault, options: Options) -> Float[np.ndarray, "N"]:
    """The row player's payoff in each cell."""
    if not texts:
        return np.zeros(0)
    if (plain := _plain_numbers(texts, options)) is not None:
        return plain
    distinct = list(dict.fromkeys(texts))
    check_free_memory(f"{len(distinct):,} different payoffs", len(distinct) * _BYTES_TO_PARSE_ONE)

    def first(index: int, cause: str) -> ValueError:
        return fault(texts.index(distinct[index]), cause)

    pairs = _pairs(distinct, first, options)
    values = _numbers(distinct, first, options) if pairs is None else pairs
    return np.array(list(map(dict(zip(distinct, values, strict=True)).get, texts)), float)


def _plain_numbers(texts: list[str], options: Options) -> Float[np.ndarray, "N"] | None:
    """Most files need nothing but NumPy, which is ten times as fast."""
    commas = options.decimal == "comma" or (not options.decimal and options.delimiter == ";")
    if options.pairs or ("." if commas else ",") in (joined := "".join(texts)):
        return None
    if "," not in joined:
        return parse_plain(texts)
    if options.pairs is None and _have_one_sum(texts):
        return None
    return parse_plain([text.replace(",", ".") for text in texts])


def _pairs(texts: list[str], fault: Fault, options: Options) -> list[float] | None:
    """The first halves, if the cells are pairs. `58/42` and `58,42` could be one number or two."""
    if options.pairs is False:
        return None
    sure = options.pairs or (
        cells.split_pair(texts[0]) is not None
        and (
            all(map(cells.in_brackets, texts))
            or any(cells.split_pair(x) for x in texts if not cells.is_number(x))
        )
    )
    if not sure and not _have_one_sum(texts):
        return None
    halves: list[str] = []
    for index, text in enumerate(texts):
        if not (pair := cells.split_pair(text)):
            raise fault(index, f"{reprlib.repr(text)} is not a pair of payoffs" if text else _HOLE)
        halves += pair
    values = _numbers(halves, lambda i, cause: fault(i // 2, cause), options._replace(delimiter=""))
    if odd := unequal_sums(np.reshape(values, (-1, 2))):
        here, there = (f"{reprlib.repr(texts[i])} adds up to {total:.15g}" for i, total in odd)
        raise fault(odd[1][0], f"the game is not constant-sum: {there}, but {here}")
    if not sure:
        advice = how_to_set("pairs", {True: "for both players' payoffs", False: "for one number"})
        raise fault(
            0,
            f"{reprlib.repr(texts[0])} may be one number or a pair of payoffs, since the halves"
            f" always add up to {values[0] + values[1]:.15g}; {advice}",
        )
    return values[::2]


def _have_one_sum(texts: list[str]) -> bool:
    pairs = map(cells.split_pair, texts)
    sums = (sum(map(cells.rough_value, pair)) if pair else math.nan for pair in pairs)
    first = next(sums)
    return len(texts) > 1 and all(math.isclose(x, first, abs_tol=1e-12) for x in sums)


def _numbers(texts: list[str], fault: Fault, options: Options) -> list[float]:
    numerals, units = zip(*map(cells.split_unit, texts), strict=True)
    misfits = {
        decimal: [i for i, numeral in enumerate(numerals) if not pattern.fullmatch(numeral)]
        for decimal, pattern in cells.NUMERALS.items()
    }
    if neither := set(misfits["point"]).intersection(misfits["comma"]):
        text = texts[index := min(neither)]
        if cells.split_pair(text):
            raise fault(index, f"{reprlib.repr(text)} is a pair, where one number is expected")
        raise fault(index, not_a_number(text) if text else _HOLE)
    decimal = options.decimal or _decimal_mark(texts, misfits, fault, options.delimiter)
    for index in misfits[decimal]:
        raise fault(index, f"{reprlib.repr(texts[index])} is not a number with a decimal {decimal}")
    values = []
    for index, (numeral, unit) in enumerate(zip(numerals, units, strict=True)):
        try:
            values.append(cells.value_of(numeral, unit, decimal))
        except ValueError as error:
            raise fault(index, str(error)) from None
    examples = {unit: i for i, unit in reversed(list(enumerate(units))) if values[i]}
    if len(examples) > 1:
        i, j, *_ = sorted(examples.values())
        raise fault(i, f"{reprlib.repr(texts[i])} and {reprlib.repr(texts[j])} differ in unit")
    return values


def _decimal_mark(
    texts: list[str], misfits: dict[str, list[int]], fault: Fault, delimiter: str
) -> str:
    """Semicolons go with decimal commas, and the rest with points, unless the numbers show not."""
    usual, other = ("comma", "point") if delimiter == ";" else ("point", "comma")
    usual_mark, other_mark = ",." if delimiter == ";" else ".,"
    if (odd := _first_with(other_mark, texts)) is None:
        return usual
    shown = reprlib.repr(texts[odd])
    if misfits[usual] and misfits[other]:
        odd = misfits[usual][0]
        cause = f"has {other_mark!r} where other payoffs have {usual_mark!r}"
        raise fault(odd, f"{reprlib.repr(texts[odd])} {cause}; use one decimal mark throughout")
    if misfits[other]:
        return usual
    if not misfits[usual]:
        if cells.split_unit(texts[odd])[1] not in ("", "%"):
            return usual  # money has no third decimal
        raise fault(odd, f"{shown} may be a decimal or thousands; {_DECIMAL_ADVICE}")
    if any(map(_TWO_MARKS.search, texts)):
        return other
    if _first_with(usual_mark, texts) is not None:
        cause = f"has {other_mark!r} where other payoffs have {usual_mark!r}"
        raise fault(odd, f"{shown} {cause}; {_DECIMAL_ADVICE}")
    if delimiter == other_mark:
        advice = how_to_set("decimal", {"comma": "for decimals"})
        cause = "may be a decimal, or a pair of payoffs in a game that is not constant-sum"
        raise fault(odd, f"{shown} {cause}; {advice}")
    return other


def _first_with(mark: str, texts: Iterable[str]) -> int | None:
    return next((i for i, text in enumerate(texts) if mark in text), None)


def blank_diagonal(options: Options) -> float:
    """What fills the diagonal, which cross-play tables often leave out."""
    if options.diagonal is None:
        advice = how_to_set("diagonal", {0.5: "for shares of wins", 0: "for margins"})
        raise ValueError(f"the diagonal is blank; to fill it with a number, {advice}")
    return options.diagonal
