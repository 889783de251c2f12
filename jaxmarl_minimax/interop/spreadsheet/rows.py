"""Rows of cells, and which of them are the table."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from jaxmarl_minimax.interop.matrix_text import MOST_PAYOFFS, check_free_memory
from jaxmarl_minimax.interop.spreadsheet.cells import is_text, is_word

MOST_CELLS = 5_000_000
_BYTES_A_CELL, _BYTES_A_ROW = 250, 400


class Row(NamedTuple):
    """A row that is not blank, less the empty cells at its end.

    `quoted` says whether its first and its last cell were in quotes, as R puts labels.
    """

    line: int
    cells: list[str]
    quoted: tuple[bool, bool] = False, False

    @property
    def indent(self) -> int:
        return next(i for i, cell in enumerate(self.cells) if cell)

    @property
    def is_lone(self) -> bool:
        return self.indent == len(self.cells) - 1

    def place(self, column: int) -> str:
        return f"line {self.line}, column {column + 1}"


def trimmed(cells: Iterable[str]) -> list[str]:
    kept = list(map(str.strip, cells))
    while kept and not kept[-1]:
        kept.pop()
    return kept


def check_cells(rows: int, cells: int) -> None:
    """These are cheap to count, so a huge table is refused before it is read."""
    if cells > MOST_CELLS:
        raise ValueError(
            f"there are about {cells:,} cells; the limit is {MOST_PAYOFFS:,} payoffs,"
            f" and {MOST_CELLS:,} cells with labels and blanks"
        )
    check_free_memory(f"{cells:,} cells", cells * _BYTES_A_CELL + rows * _BYTES_A_ROW)


def margin_of(rows: list[Row]) -> int:
    """How many empty columns come before the table."""
    return min(row.indent for row in rows)


def without_titles(rows: list[Row]) -> list[Row]:
    if not rows:
        raise ValueError("the file is empty")
    return _without_side_title(_below_titles(_above_notes(rows)))


def _above_notes(rows: list[Row]) -> list[Row]:
    """Notes are lone cells of text at the end, below a blank row."""
    for i in range(len(rows) - 1, 0, -1):
        if not (rows[i].is_lone and is_text(rows[i].cells)):
            break
        if rows[i].line > rows[i - 1].line + 1 and not is_text(rows[i - 1].cells):
            return rows[:i]
    return rows


def _below_titles(rows: list[Row]) -> list[Row]:
    """A title is a lone cell of text, or text above a longer row of column labels."""
    indent = rows[-1].indent
    for i, (row, below) in enumerate(itertools.pairwise(rows)):
        if is_text(below.cells) or below.indent > indent:
            is_title = row.is_lone or (row.indent <= indent and len(row.cells) < len(below.cells))
        else:
            is_title = row.is_lone and row.indent <= indent
        if not (is_title and is_text(row.cells)):
            return rows[i:]
    return rows[-1:]


def _without_side_title(rows: list[Row]) -> list[Row]:
    """A textbook names the row player in a column of its own, left of an empty corner."""
    margin = margin_of(rows)
    outer = [row for row in rows if row.indent == margin]
    if len(rows) < 3 or len(outer) > 1 or rows[0].indent != margin + 2:
        return rows
    if outer[0].is_lone or not is_word(outer[0].cells[margin]):
        return rows
    blanked = outer[0]._replace(cells=[""] * (margin + 1) + outer[0].cells[margin + 1 :])
    return [blanked if row is outer[0] else row for row in rows]
