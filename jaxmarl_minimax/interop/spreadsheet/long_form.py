"""A table with one line for each pair of actions: the row's, the column's, and the payoff."""

import itertools
import reprlib
import unicodedata
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.interop.matrix_text import Matrix, check_size, unequal_sums
from jaxmarl_minimax.interop.spreadsheet import cells
from jaxmarl_minimax.interop.spreadsheet.numbered import SAMPLE
from jaxmarl_minimax.interop.spreadsheet.options import Options, how_to_set
from jaxmarl_minimax.interop.spreadsheet.payoffs import blank_diagonal, read_payoffs
from jaxmarl_minimax.interop.spreadsheet.rows import Row, margin_of

_MOST_COLUMNS = 8
_MANY_LINES = 9  # fewer lines of a small integer game may list every pair by chance


class _Column(NamedTuple):
    number: int
    cells: list[str]
    levels: list[str]  # its different cells

    @property
    def is_named(self) -> bool:
        return any(map(cells.is_word, self.levels[:SAMPLE])) and (
            2 * sum(map(cells.is_word, self.cells[:SAMPLE])) >= len(self.cells[:SAMPLE])
        )

    def values(self) -> list[float]:
        return list(map(cells.rough_value, self.levels[:SAMPLE]))


def read_long_form(rows: list[Row], options: Options) -> Matrix | None:
    """None if the table is a matrix already."""
    margin, width = margin_of(rows), max(len(row.cells) for row in rows)
    fits = len(rows) > 1 and 3 <= width - margin <= _MOST_COLUMNS
    if options.form == "long" and not fits:
        raise ValueError("the long form needs several lines, each with two actions and a payoff")
    if options.form == "matrix" or not fits:
        return None
    header = _has_header(rows, options)
    body = rows[header:]
    columns = [_column(body, number) for number in range(margin, width)]
    if len(columns) > 3 and _is_index(columns[0]):
        columns = columns[1:]
    if "" in columns[0].levels and _coverage(filled := _filled_down(columns[0]), columns[1]) == (
        1,
        1,
    ):
        columns[0] = filled
    first, second, *payoffs = _arranged(columns, header)
    if options.form or _is_long(first, second, payoffs, header):
        return _pivot(body, first, second, _payoffs(body, payoffs, options), options)
    return None


def _has_header(rows: list[Row], options: Options) -> bool:
    if options.labels:
        return options.labels in ("both", "columns")
    top = rows[0].cells
    if rows[0].indent > margin_of(rows) or cells.is_text(top) or top == ["0"]:
        return True
    # pandas calls a column with no name by its number, as in `mine,theirs,0` and `0,1,2`.
    if top[-1] == "0" and cells.is_text(top[:-1]):
        return not any(top[-2] in row.cells for row in rows[1:])
    return top == ["0", "1", "2"] and any(map(cells.is_word, rows[-1].cells[1:2]))


def _column(body: list[Row], number: int) -> _Column:
    texts = (row.cells[number] if number < len(row.cells) else "" for row in body)
    found = [unicodedata.normalize("NFC", text) for text in texts]
    return _Column(number, found, list(dict.fromkeys(found)))


def _filled_down(column: _Column) -> _Column:
    """In a workbook, pandas merges the cells that repeat an action."""
    above = ""
    found = [above := cell or above for cell in column.cells]
    return _Column(column.number, found, list(dict.fromkeys(found)))


def _is_index(column: _Column) -> bool:
    """The line numbers that pandas and R write first, in any order."""
    return len(column.levels) == len(column.cells) and all(map(str.isdecimal, column.cells))


def _arranged(columns: list[_Column], header: bool) -> list[_Column]:
    """The actions first. They are the columns of names, or that list every pair, or the first."""
    choices = list(itertools.combinations(columns, 2))
    named = (pair for pair in choices if all(column.is_named for column in pair))
    searched = len(columns) == 3 and (header or len(columns[0].cells) >= _MANY_LINES)
    complete = (pair for pair in choices if searched and _coverage(*pair) == (1, 1))
    actions = next(itertools.chain(named, complete, choices))
    return [*actions, *(column for column in columns if column not in actions)]


def _coverage(first: _Column, second: _Column) -> tuple[float, float]:
    """The share of all pairs that are listed, and the share of lines that are no repeats."""
    if min(len(first.levels), len(second.levels)) < 2:
        return 0, 0
    listed = len(set(zip(first.cells, second.cells, strict=True)))
    return listed / (len(first.levels) * len(second.levels)), listed / len(first.cells)


def _is_long(first: _Column, second: _Column, payoffs: list[_Column], header: bool) -> bool:
    """Names leave no doubt. Numbers might be three columns of a matrix."""
    lines, (listed, unrepeated) = len(first.cells), _coverage(first, second)
    if first.is_named and second.is_named:
        return listed > 1 / 2 or (len(payoffs) == 1 and not payoffs[0].is_named and lines > 1)
    if listed <= 1 / 2 or payoffs[0].is_named:
        return False
    complete, many = listed == unrepeated == 1, lines >= _MANY_LINES
    actions, values = {*first.values(), *second.values()}, payoffs[0].values()
    foreign = sum(value not in actions for value in values) / len(values)
    named = first.is_named or second.is_named
    if complete and (named or (header and many and foreign > 1 / 2)):
        return True
    if many and complete:
        doubtful = True
    elif len(payoffs) > 2 or any(x < 0 for x in actions):
        doubtful = complete and header and foreign > 1 / 2
    elif foreign > 1 / 2:
        doubtful = complete or lines >= 6
    else:
        doubtful = complete and (foreign > 0 or header) and _is_nested(first, second)
    if doubtful:
        choices = {"long": "if they name the actions", "matrix": "if each line is a row"}
        raise ValueError(
            f"columns {first.number + 1} and {second.number + 1} look like pairs of actions, with"
            f" one line for each, but may be payoffs; {how_to_set('form', choices)}"
        )
    return False


def _is_nested(first: _Column, second: _Column) -> bool:
    """Whether the lines come as two nested loops would write them."""
    return any(
        list(zip(a.cells, b.cells, strict=True)) == list(itertools.product(*map(_ordered, (a, b))))
        for a, b in ((first, second), (second, first))
    )


def _ordered(column: _Column) -> list[str]:
    return column.levels if column.is_named else sorted(column.levels, key=cells.rough_value)


def _payoffs(body: list[Row], columns: list[_Column], options: Options) -> Float[np.ndarray, "N"]:
    """One column of them, or one for each player. NaN where a line has none."""
    if len(columns) > 2:
        raise ValueError(
            f"there is one line for each pair of actions, and {len(columns)} other columns;"
            " keep only the payoff's"
        )
    given = [
        i for i, cell in enumerate(columns[0].cells) if not cells.is_gap(cell) or "inf" in cell
    ]
    texts = [column.cells[i] for i in given for column in columns]

    def fault(index: int, cause: str) -> ValueError:
        line, column = divmod(index, len(columns))
        return ValueError(f"{body[given[line]].place(columns[column].number)}: {cause}")

    found = read_payoffs(texts, fault, options).reshape(-1, len(columns))
    if len(columns) == 2 and (odd := unequal_sums(found)):
        here, there = (f"{total:.15g} in line {body[given[i]].line}" for i, total in odd)
        raise ValueError(
            f"the two columns beside the actions add up to {here}, but {there}, so they are not"
            " the payoffs of a constant-sum game; keep only the row player's"
        )
    payoffs = np.full(len(body), np.nan)
    payoffs[given] = found[:, 0]
    return payoffs


def _pivot(
    body: list[Row],
    first: _Column,
    second: _Column,
    payoffs: Float[np.ndarray, "N"],
    options: Options,
) -> Matrix:
    for column in (first, second):
        if "" in column.levels:
            place = body[column.cells.index("")].place(column.number)
            raise ValueError(f"{place}: the action is missing")
    row, col = _ordered(first), _ordered(second)
    if same := set(row) == set(col):
        col = row
    check_size(len(row), len(col))
    at_row, at_col = ({label: i for i, label in enumerate(labels)} for labels in (row, col))
    matrix, lines = np.full((len(row), len(col)), np.nan), np.zeros((len(row), len(col)), int)
    for source, a, b, payoff in zip(body, first.cells, second.cells, payoffs, strict=True):
        if earlier := lines[at := (at_row[a], at_col[b])]:
            raise ValueError(
                f"lines {earlier} and {source.line} are both for {cells.quote([a, b])}"
            )
        matrix[at], lines[at] = payoff, source.line
    if same and np.array_equal(np.isnan(matrix), np.eye(len(row), dtype=bool)):
        np.fill_diagonal(matrix, blank_diagonal(options))
    for i, j in np.argwhere(np.isnan(matrix))[:1]:
        raise ValueError(
            f"there is one line for each pair of actions, but no payoff for"
            f" {reprlib.repr(row[i])} against {reprlib.repr(col[j])}"
        )
    return Matrix(matrix, row, col)
