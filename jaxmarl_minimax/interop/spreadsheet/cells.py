"""What one cell holds: a number, a pair of numbers, a label or a gap."""

import math
import re
import reprlib
from collections.abc import Sequence

from jaxmarl_minimax.interop.matrix_text import SIGN, parse_number

_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _numerals(mark: str, other: str) -> re.Pattern[str]:
    """Numbers with `mark` before their decimals, and perhaps `other` between their thousands."""
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+|\d++)"
    digits = rf"(?:{whole}(?:[{mark}]\d*+)?|[{mark}]\d++)"
    return re.compile(rf"{SIGN}{digits}(?:[eE]{SIGN}\d++)?(?: ?/ ?\d++)?", re.ASCII)


NUMERALS = {"point": _numerals(".", ","), "comma": _numerals(",", ".")}
_GROUPING = {
    "point": str.maketrans("", "", f",{_SPACERS}"),
    "comma": str.maketrans("", "", f".{_SPACERS}"),
}
_UNITS = "(?:%|[$¢£¥€₹₩₽]|USD|EUR|GBP|CHF|JPY)"
_UNIT = re.compile(rf"(?<![\d.,])({_UNITS})\s{{0,20}}|\s?({_UNITS})(?![\d.,])")
_BRACKETS = "()", "[]", "{}"
# In order: `(1/2, 1/2)` splits at the comma, and `1,5/2,5` at the stroke.
_PAIR_SEPARATORS = [
    re.compile(x) for x in ("[;|:]", r",\s", ",", "/", r"\s+", r"(?<=[\d%]) ?[-\u2013]")
]
_GAP = re.compile(
    r"[-\u2013\u2014.?]*|\W?(nan|inf|infinity|∞|n/?a|null)\W?|#.*[!?]|err:\d+", re.IGNORECASE
)
# A letter, no digit, R's `[1,]` or `[,1]`, `#1`, or a date.
_LABEL = re.compile(r"[^\W\d_]|^\D+$|^\[(\d+,|,\d+)\]$|^# ?\d+$|^\d{4}-\d\d-\d\d")


def text_of(value: object) -> str:
    """The cell that holds a value from a workbook or a DataFrame."""
    if value is None:
        return ""
    return str(int(value) if isinstance(value, bool) else value).strip()


def split_unit(cell: str) -> tuple[str, str]:
    """The numeral, and its `%` or currency. Accountants write -3 as `(3)`, and 0 as `$ -`."""
    unit = ""
    if match := _UNIT.search(cell):
        unit, cell = match[1] or match[2], cell[: match.start()] + cell[match.end() :]
    if cell[:1] + cell[-1:] == "()":
        cell = f"-{cell[1:-1]}"
    return "0" if unit and cell == "-" else cell, unit


def is_number(cell: str) -> bool:
    numeral, _ = split_unit(cell)
    return any(pattern.fullmatch(numeral) for pattern in NUMERALS.values())


def in_brackets(cell: str) -> bool:
    return cell[:1] + cell[-1:] in _BRACKETS


def split_pair(cell: str) -> tuple[str, str] | None:
    """The two numbers in `(3, -3)`, `58/42` and the like."""
    inside = cell[1:-1].strip() if in_brackets(cell) else cell
    for separator in _PAIR_SEPARATORS:
        if len(halves := separator.split(inside, 2)) == 2:
            first, second = (half.strip() for half in halves)
            if is_number(first) and is_number(second):
                return first, second
    return None


def is_gap(cell: str) -> bool:
    """Whether a cell stands for a payoff that is absent or went wrong, as `NA` and `#DIV/0!` do."""
    return bool(_GAP.fullmatch(cell))


def is_payoff(cell: str) -> bool:
    return is_number(cell) or split_pair(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is surely a label."""
    return bool(_LABEL.search(cell)) and not (is_gap(cell) or is_payoff(cell))


def is_text(cells: Sequence[str]) -> bool:
    return not any(map(is_payoff, cells)) and any(map(is_word, cells))


def value_of(numeral: str, unit: str, decimal: str) -> float:
    number = parse_number(numeral.translate(_GROUPING[decimal]))
    return number / 100 if unit == "%" else number


def rough_value(cell: str) -> float:
    """A payoff's size, before the file's conventions are known; NaN if it is no payoff."""
    numeral, unit = split_unit(cell)
    for decimal, pattern in NUMERALS.items():
        if pattern.fullmatch(numeral):
            try:
                return value_of(numeral, unit, decimal)
            except ValueError:
                return math.nan
    return rough_value(pair[0]) if (pair := split_pair(cell)) else math.nan


def quote(cells: Sequence[str]) -> str:
    """The first few cells, for a message."""
    return ", ".join([*map(reprlib.repr, cells[:4]), *["..."] * (len(cells) > 4)])
