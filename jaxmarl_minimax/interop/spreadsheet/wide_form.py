"""A table with one row for each row action, and one column for each column action."""

import re
import reprlib

import numpy as np
from jaxtyping import Float

from jaxmarl_minimax.interop.matrix_text import Matrix, check_size
from jaxmarl_minimax.interop.spreadsheet import cells
from jaxmarl_minimax.interop.spreadsheet.labels import labels_advice, lacks_corner
from jaxmarl_minimax.interop.spreadsheet.options import Labels, Options
from jaxmarl_minimax.interop.spreadsheet.payoffs import blank_diagonal, read_payoffs
from jaxmarl_minimax.interop.spreadsheet.rows import Row, margin_of

_SUMMARY = re.compile(r"\b(total|sum|min|max|worst|best|mean|average)|^all$", re.IGNORECASE)


def read_wide_form(rows: list[Row], labels: Labels, options: Options) -> Matrix:
    has_header, has_index = labels in ("both", "columns"), labels in ("both", "rows")
    margin, body = margin_of(rows), rows[has_header:]
    left, width = margin + has_index, max((len(row.cells) for row in body), default=0)
    if width <= left:
        raise ValueError(
            f"line {rows[0].line} has labels, but there are no payoffs below or beside"
        )
    blank = _has_blank_diagonal(body, left, width)
    _check_lengths(body, width, blank, options.delimiter)
    check_size(len(body), width - left)
    row = [x.cells[margin] for x in body] if has_index else None
    if row and "" in row:
        raise ValueError(f"{body[row.index('')].place(margin)}: the row's label is missing")

    given = np.ones((len(body), width - left), bool)
    if blank:
        np.fill_diagonal(given, False)

    def fault(index: int, cause: str) -> ValueError:
        i, j = map(int, np.argwhere(given)[index])
        could_be_label = (i == 0 and not has_header) or (j == 0 and not has_index)
        if could_be_label and not options.labels and not cells.is_gap(body[i].cells[left + j]):
            cause += "" if "--set" in cause else f"; {labels_advice(_with_more(labels, i, j))}"
        return ValueError(f"{body[i].place(left + j)}: {cause}")

    texts = [cell for i, x in enumerate(body) for cell in _given(x.cells[left:], i, blank)]
    payoff = np.zeros(given.shape)
    payoff[given] = read_payoffs(texts, fault, options)
    if blank:
        np.fill_diagonal(payoff, blank_diagonal(options))
    col = None
    if has_header:
        start = margin if has_index and lacks_corner(rows) else left
        col = _column_labels(rows[0], start, width - left)
        _check_no_summary("column", col[-1], payoff.T)
    if row:
        _check_no_summary("row", row[-1], payoff)
    return Matrix(payoff, row, col)


def _with_more(labels: Labels, i: int, j: int) -> Labels:
    """The labels that there would be, if the payoff at `i, j` were one."""
    return "both" if labels != "none" or i == j else "rows" if i else "columns"


def _has_blank_diagonal(body: list[Row], left: int, width: int) -> bool:
    if not 1 < len(body) == width - left:
        return False
    diagonal = {"".join(row.cells[left + i : left + i + 1]) for i, row in enumerate(body)}
    mark = diagonal.pop().lower()
    return not diagonal and (mark == "x" or (cells.is_gap(mark) and "inf" not in mark))


def _given(texts: list[str], i: int, blank: bool) -> list[str]:
    return texts[:i] + texts[i + 1 :] if blank else texts


def _check_lengths(body: list[Row], width: int, blank: bool, delimiter: str) -> None:
    full = next(row for row in body if len(row.cells) == width)
    advice = ", as when a label with a space is not in quotes" * (delimiter == " ")
    for row in body:
        if len(row.cells) < width - (blank and row is body[-1]):
            raise ValueError(
                f"line {row.line} ends at column {len(row.cells)}, but line {full.line} at column"
                f" {width}; a payoff is missing, or there is a cell too many{advice}"
            )


def _column_labels(header: Row, start: int, count: int) -> list[str]:
    labels = header.cells[start:]
    if len(labels) != count or "" in labels:
        raise ValueError(
            f"line {header.line} has {sum(map(bool, labels))} column labels,"
            f" but there are {count} columns of payoffs"
        )
    return labels


def _check_no_summary(kind: str, label: str, payoff: Float[np.ndarray, "A B"]) -> None:
    """Totals, and a textbook's row minima and column maxima, would pass for one more action."""
    if len(payoff) < 3 or not _SUMMARY.search(label):
        return
    with np.errstate(all="ignore"):
        summaries = [of(payoff[:-1], 0) for of in (np.sum, np.min, np.max, np.mean)]
        computed = any(np.allclose(payoff[-1], summary) for summary in summaries)
    if computed:
        raise ValueError(
            f"the last {kind}, {reprlib.repr(label)}, looks like a summary of the others;"
            " remove it, or rename it if it is an action"
        )
