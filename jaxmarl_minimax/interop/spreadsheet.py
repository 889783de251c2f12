"""A payoff matrix as people and spreadsheets save it. `docs/files.md` gives the rules."""

import csv
import itertools
import re
import reprlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.interop.matrix_text import (
    MOST_PAYOFFS,
    NUMBER,
    Matrix,
    check_size,
    parse_number,
)

_DELIMITERS = "\t;,"  # a tie goes to the earlier, since a comma may be a decimal mark
_MOST_CELLS = 5_000_000  # cheap to count, so a huge table is refused before it is read
_SAMPLED_ROWS = 20
_SUMMARY = re.compile(r"\b(total|sum|min|max|worst|best|mean|average)", re.IGNORECASE)
_TWO_AXES = re.compile(r"\w\s*\\\s*\w|\w\s+/\s+\w")  # such as "Row \ Column"
_LETTER = re.compile(r"[^\W\d_]")
_FAILED_NUMBER = re.compile(r"\W?(nan|inf|infinity|n/?a|null)|#.*[!?]|err:\d+", re.IGNORECASE)
_THOUSANDS = re.compile(r"\W?[1-9]\d{0,2}[.,]\d{3}")


class _Row(NamedTuple):
    """A row that is not blank, less the empty cells at its end."""

    line: int
    cells: list[str]

    @property
    def indent(self) -> int:
        return next(i for i, cell in enumerate(self.cells) if cell)

    @property
    def is_text(self) -> bool:
        return not any(map(NUMBER.fullmatch, self.cells)) and any(map(_is_word, self.cells))

    def place(self, column: int) -> str:
        return f"line {self.line}, column {column + 1}"


def parse_spreadsheet(text: str) -> Matrix:
    """Read cells separated by commas, semicolons or tabs.

    Example:
        >>> parse_spreadsheet("Duel\\n;left;right\\nup;1,5;-1/4").payoff.tolist()
        [[1.5, -0.25]]
    """
    if (cells := text.count("\n") + max(map(text.count, _DELIMITERS))) > _MOST_CELLS:
        raise ValueError(
            f"there are about {cells:,} cells; the limit is {MOST_PAYOFFS:,} payoffs,"
            f" and {_MOST_CELLS:,} cells with labels and blanks"
        )
    lines = text.split("\n")
    delimiter = max(_DELIMITERS, key=lambda mark: (_votes(lines, mark), mark in text))
    rows = _below_titles(list(_rows(lines, delimiter)))

    margin = min(row.indent for row in rows)
    empty_corner = rows[0].indent > margin
    header, body = (rows[0], rows[1:]) if empty_corner or rows[0].is_text else (None, rows)
    if not body:
        raise ValueError(f"line {rows[0].line} has no numbers, and there are no payoffs below it")
    width = len(body[0].cells)
    for row in body:
        if len(row.cells) != width:
            raise ValueError(
                f"line {row.line} ends at column {len(row.cells)}, but line {body[0].line} at"
                f" column {width}; every row needs the same number of payoffs"
            )
    first = [row.cells[margin] for row in body]
    labelled = width > margin + 1 and (empty_corner or all(map(_is_word, first)))
    left = margin + labelled
    check_size(len(body), width - left)
    if labelled and "" in first:
        raise ValueError(f"{body[first.index('')].place(margin)}: the row's label is missing")

    if labelled and not header and _TWO_AXES.search(first[0]):
        raise ValueError(
            f"{body[0].place(margin)}: {reprlib.repr(first[0])} may head numbered columns or name"
            " an action; leave the corner cell empty, or rename the action"
        )

    payoff = np.array([_payoffs(row, left, margin) for row in body])
    _check_decimal_marks(body, left, delimiter)
    col = header and _column_labels(header, margin, left, width)
    if labelled:
        _check_no_summary("row", first[-1], payoff)
    if col:
        _check_no_summary("column", col[-1], payoff.T)
    return Matrix(payoff, first if labelled else None, col)


def _rows(lines: list[str], delimiter: str) -> Iterator[_Row]:
    ended = (f"{line}\n" for line in lines)
    reader, line = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: check the quotes and separators ({error})") from error


def _votes(lines: list[str], delimiter: str) -> int:
    """How many of the first rows `delimiter` splits into a cell followed by numbers."""
    votes = 0
    try:
        for row in itertools.islice(_rows(lines, delimiter), _SAMPLED_ROWS):
            rest = row.cells[row.indent + 1 :]
            votes += bool(rest) and all(map(NUMBER.fullmatch, rest))
    except ValueError:
        pass  # if this delimiter wins even so, reading the file reports the fault
    return votes


def _is_word(cell: str) -> bool:
    """Whether a cell is surely a label. `5%`, `NaN` and `#DIV/0!` are payoffs gone wrong."""
    return bool(_LETTER.search(cell)) and not (
        NUMBER.fullmatch(cell) or _FAILED_NUMBER.fullmatch(cell)
    )


def _below_titles(rows: list[_Row]) -> list[_Row]:
    """A title is a lone cell of text, or text above a longer row of column labels."""
    if not rows:
        raise ValueError("the file is empty")
    indent = rows[-1].indent
    for i, (row, below) in enumerate(itertools.pairwise(rows)):
        lone = row.indent == len(row.cells) - 1
        if below.is_text or below.indent > indent:
            is_title = lone or (row.indent <= indent and len(row.cells) < len(below.cells))
        else:
            is_title = lone and row.indent <= indent
        if not (is_title and row.is_text):
            return rows[i:]
    return rows[-1:]


def _payoffs(row: _Row, left: int, margin: int) -> list[float]:
    payoffs = []
    for column, cell in enumerate(row.cells[left:], left):
        try:
            payoffs.append(parse_number(cell))
        except ValueError as error:
            cause = str(error) if cell else "the payoff is missing"
            if cell and column == margin:
                cause += "; if it is a label, add column labels and leave the corner cell empty"
            raise ValueError(f"{row.place(column)}: {cause}") from None
    return payoffs


def _check_decimal_marks(body: list[_Row], left: int, delimiter: str) -> None:
    """Semicolons go with decimal commas, and the rest with points. Stop if the other is unclear."""
    usual, other = ",." if delimiter == ";" else ".,"

    def marked(mark: str) -> Iterator[tuple[_Row, int, str]]:
        for row in body:
            yield from ((row, j, x) for j, x in enumerate(row.cells[left:], left) if mark in x)

    if not (odd := next(marked(other), None)):
        return
    if delimiter == other:
        doubt = "may be a decimal, thousands or a pair of payoffs"
    elif any(marked(usual)):
        doubt = f"has {other!r} where other payoffs have {usual!r}"
    elif all(_THOUSANDS.fullmatch(cell) for *_, cell in marked(other)):
        doubt = "may be a decimal or thousands"
    else:
        return
    row, column, cell = odd
    raise ValueError(
        f"{row.place(column)}: {reprlib.repr(cell)} {doubt};"
        f" write decimals with {usual!r}, and thousands with no mark"
    )


def _check_no_summary(kind: str, label: str, payoff: Float[np.ndarray, "A B"]) -> None:
    """Totals, and a textbook's row minima and column maxima, would pass for one more action."""
    if len(payoff) < 3 or not _SUMMARY.search(label):
        return
    if any(np.allclose(payoff[-1], of(payoff[:-1], 0)) for of in (np.sum, np.min, np.max, np.mean)):
        raise ValueError(
            f"the last {kind}, {reprlib.repr(label)}, looks like a summary of the others;"
            " remove it, or rename it if it is an action"
        )


def _column_labels(header: _Row, margin: int, left: int, width: int) -> list[str]:
    # R leaves out the corner cell.
    cornerless = header.indent == margin and len(header.cells) == width - (left - margin)
    labels = header.cells[margin if cornerless else left :]
    if len(labels) != width - left or "" in labels:
        raise ValueError(
            f"line {header.line} has {sum(map(bool, labels))} column labels,"
            f" but there are {width - left} columns of payoffs"
        )
    return labels
