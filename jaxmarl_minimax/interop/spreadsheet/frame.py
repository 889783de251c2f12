"""A pandas DataFrame, read by the same rules as a file."""

from collections.abc import Hashable, Sequence
from typing import cast

from jaxmarl_minimax.envs.names import Frame
from jaxmarl_minimax.interop.matrix_text import Matrix
from jaxmarl_minimax.interop.spreadsheet import read_rows
from jaxmarl_minimax.interop.spreadsheet.cells import is_word, text_of
from jaxmarl_minimax.interop.spreadsheet.options import Options
from jaxmarl_minimax.interop.spreadsheet.rows import Row, check_cells


def read_frame(frame: Frame, options: Options) -> Matrix:
    """The index labels the rows, unless it only counts them and the first column has names."""
    index, columns = list(frame.index), list(frame.columns)
    if not (index and columns):
        raise ValueError("it is empty")
    if options.labels not in (None, "both"):
        raise ValueError("its index and columns are its labels, so labels can only be 'both'")
    check_cells(len(index), len(index) * len(columns))
    lines = frame.to_numpy(object).tolist()
    if len(columns) == 1 and all(isinstance(x, tuple) and len(x) == 2 for x in index):
        stacked = zip(cast(list[tuple[Hashable, Hashable]], index), lines, strict=True)
        table = [["", "", *columns], *([*x, *y] for x, y in stacked)]
    elif index == list(range(len(index))) and (options.labels or is_word(text_of(lines[0][0]))):
        table = [columns, *lines]
    else:
        table = [["", *columns], *([x, *y] for x, y in zip(index, lines, strict=True))]
    if not all(any(map(text_of, line)) for line in table):
        raise ValueError("a row has no label and no payoffs")
    rows = [Row(i, list(map(text_of, line))) for i, line in enumerate(table, 1)]
    payoff, row, col = read_rows(rows, options._replace(labels="both"))
    return Matrix(payoff, _as_given(row, index), _as_given(col, columns))


def _as_given(
    texts: Sequence[Hashable] | None, labels: list[Hashable]
) -> Sequence[Hashable] | None:
    """The frame's own labels, which need not be strings, if those are what was read."""
    return labels if texts == list(map(text_of, labels)) else texts
