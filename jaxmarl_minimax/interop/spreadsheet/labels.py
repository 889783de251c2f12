"""Whether a table's first row and first column are labels."""

import re
import reprlib
from typing import NamedTuple

from jaxmarl_minimax.interop.spreadsheet import cells
from jaxmarl_minimax.interop.spreadsheet.numbered import SAMPLE, Line
from jaxmarl_minimax.interop.spreadsheet.options import Labels, Options, how_to_set
from jaxmarl_minimax.interop.spreadsheet.rows import Row, margin_of

# Limits on the chance that payoffs would look so much like labels. They are looser where the rest
# of the table leads us to expect labels.
_EXPECTED, _POSSIBLE, _UNEXPECTED = 0.05, 1e-3, 1e-4
# For 1, 2, 3, ..., or pandas' 0, 1, 2, ...; and for each of those, where labels are likely.
_COUNTING, _EACH_COUNTED = 1 / 300, 0.3

_AXIS = re.compile(
    r"\w\s*\\\s*\w|\w\s+/\s+\w|^(unnamed: 0|id|index|name|label|row|col|column|player|action"
    r"|strategy|move|bid|price|level|year|payoff)s?$",
    re.IGNORECASE,
)
_MEANINGS = {
    "both": "if the first row and column are labels",
    "rows": "if only the first column is labels",
    "columns": "if only the first row is labels",
    "none": "if there are no labels",
}


class _Edges(NamedTuple):
    """The top left of a table. `head` and `side` are its first row and column, less the corner."""

    corner: str
    head: list[str]
    side: list[str]
    inner: list[list[str]]

    def across(self) -> Line:
        return Line(self.head, self.inner)

    def down(self) -> Line:
        return Line(self.side, _transposed(self.inner))


def find_labels(rows: list[Row], options: Options) -> Labels:
    if options.labels:
        return options.labels
    margin, cornerless = margin_of(rows), lacks_corner(rows)
    top, *below = (row.cells[margin : margin + SAMPLE] for row in rows[:SAMPLE])
    corner, *head = [""] * cornerless + top
    edges = _Edges(corner, head, [row[0] for row in below], [row[1:] for row in below])
    header = cells.is_text(top) or _has_quoted_header(rows, head)
    if not head or not below:
        return "columns" if header else "rows" if head and cells.is_word(corner) else "none"
    index = all(map(cells.is_word, edges.side)) or _has_quoted_index(rows[1:], edges.side)
    header |= not cells.is_payoff(corner) and _are_marked(head, edges.inner)
    index |= not corner and _are_marked(edges.side, edges.inner)
    if header and index:
        return "both"
    if cornerless:
        return _without_corner(rows[0], edges, header, index)
    if not corner or not (header or index or cells.is_payoff(corner)):
        return _under_open_corner(rows[0].place(margin), edges, header or index)
    if header:
        _check_beside_words(edges.down(), edges.corner, edges.head, "column", "columns")
        return "columns"
    if index:
        _check_beside_words(edges.across(), edges.corner, edges.side, "row", "rows")
        return "rows"
    _check_all_numbers(edges, len(rows) - (len(rows[0].cells) - margin))
    return "none"


def lacks_corner(rows: list[Row]) -> bool:
    """Whether the first row is one cell short, as R's header is above row labels."""
    lengths = {len(row.cells) for row in rows[1:SAMPLE]}
    return rows[0].indent == margin_of(rows) and max(lengths, default=0) == len(rows[0].cells) + 1


def labels_advice(*choices: Labels) -> str:
    return how_to_set("labels", {choice: _MEANINGS[choice] for choice in choices})


def _has_quoted_header(rows: list[Row], head: list[str]) -> bool:
    """R puts labels in quotes, and payoffs not."""
    alone = all(rows[0].quoted) and not any(row.quoted[1] for row in rows[1:SAMPLE])
    return alone and len(rows) > 1 and all(map(str.isdecimal, head))


def _are_marked(labels: list[str], inner: list[list[str]]) -> bool:
    """Whether these alone are more than numbers, as `$5` and `(2,0)` are beside plain payoffs."""

    def is_marked(cell: str) -> bool:
        is_pair = cells.split_pair(cell) and (cells.in_brackets(cell) or not cells.is_number(cell))
        return bool(is_pair or cells.split_unit(cell)[1])

    payoffs = [cell for row in inner for cell in row]
    return bool(payoffs) and all(map(is_marked, labels)) and not any(map(is_marked, payoffs))


def _has_quoted_index(body: list[Row], side: list[str]) -> bool:
    return all(row.quoted == (True, False) for row in body[:SAMPLE]) and all(
        map(str.isdecimal, side)
    )


def _without_corner(top: Row, edges: _Edges, header: bool, index: bool) -> Labels:
    """The first row is R's header, or else it has lost a cell."""
    if header and any(map(cells.is_word, edges.inner[0])):
        return "columns"  # whose reader says where the text is
    if header:
        down = edges.down()
        if down.counts or down.chance(expected=True) < _EXPECTED:
            return "both"
        raise ValueError(
            f"line {top.line} has one cell fewer than the rows below it; add the missing label,"
            f" delete the line if it is a title, or {labels_advice('both')}"
        )
    if any(map(cells.is_word, edges.head)):
        return "rows" if index else "none"
    return "both" if index or _are_numbered(edges) else "none"


def _under_open_corner(place: str, edges: _Edges, named: bool) -> Labels:
    """The corner is no number: it heads labels, or else the first payoff is missing."""
    if named or _are_numbered(edges):
        return "both"
    if all(row[i : i + 1] in ([], [edges.corner]) for i, row in enumerate(edges.inner)):
        return "none"  # the whole diagonal is blank
    if not edges.corner and any(map(cells.is_word, edges.head + edges.side)):
        return "both"
    fault = (
        f"{reprlib.repr(edges.corner)} is not a number" if edges.corner else "a payoff is missing"
    )
    raise ValueError(
        f"{place}: either {fault}, or this is the corner of labels that are numbers;"
        f" write the payoff, or {labels_advice('both')}"
    )


def _are_numbered(edges: _Edges) -> bool:
    """Whether numbers beside and below an open corner are surely labels."""
    across, down = edges.across(), edges.down()
    if not (across.distinct and down.distinct):
        return False
    lengths = len(edges.head), len(edges.side)
    same = edges.head == edges.side and lengths[0] > (1 if across.orderly else 2)
    if same or (across.counts and down.counts and max(lengths) > 1):
        return True
    usual = across.orderly and down.orderly and min(lengths) > 1
    chance = across.chance(expected=True) * down.chance(expected=True)
    return chance < (_EXPECTED if usual else _POSSIBLE)


def _check_beside_words(
    line: Line, corner: str, words: list[str], kind: str, otherwise: Labels
) -> None:
    """One axis has words. The corner is the first of them, or the name of a numbered axis."""
    styles = {_style(word) for word in words}
    is_axis = len(words) > 1 and (len(styles) == 1 and _style(corner) not in styles)
    in_series = len({re.sub(r"\d+|\b\w$", "", word) for word in [corner, *words]}) == 1
    doubtful = (
        (_AXIS.search(corner) and line.distinct)
        or (is_axis and line.orderly and len(line.cells) > 1)
        or line.stands_out(_UNEXPECTED if in_series else _EXPECTED)
        or (line.counts and not in_series and _may_be_labels(line, likely=True))
    )
    if doubtful:
        raise _question(f"{kind}, after {reprlib.repr(corner)},", line, "both", otherwise)


def _style(word: str) -> tuple[bool, bool]:
    """Whether a label has a capital, and whether it is one of a series such as A, B or s1, s2."""
    return word[:1].isupper(), len(word) == 1 or word[-1:].isdigit()


def _check_all_numbers(edges: _Edges, extra_rows: int) -> None:
    """`extra_rows` is rows less columns. A line is more in doubt if the rest would be square."""
    body = [[label, *row] for label, row in zip(edges.side, edges.inner, strict=True)]
    top = [edges.corner, *edges.head]
    first_row = Line(top, body)
    first_column = Line([edges.corner, *edges.side], _transposed([edges.head, *edges.inner]))
    across, down = edges.across(), edges.down()
    doubts: dict[Labels, tuple[str, Line]] = {}
    if _may_be_labels(first_row, likely=extra_rows == 1):
        doubts["columns"] = "row", first_row
    if _may_be_labels(first_column, likely=extra_rows == -1):
        doubts["rows"] = "column", first_column
    # In an array, the corner of two numbered axes has to hold something, which is usually 0.
    limit = _POSSIBLE if cells.rough_value(edges.corner) == 0 else _UNEXPECTED**1.5
    if across.orderly and down.orderly and across.chance() * down.chance() < limit:
        doubts["both"] = "row, after the corner,", across
    if doubts:
        raise _question(*next(iter(doubts.values())), *doubts, "none")


def _may_be_labels(line: Line, likely: bool) -> bool:
    if not line.counts:
        return line.stands_out(_POSSIBLE if likely else _UNEXPECTED)
    return line.stands_out(max(_COUNTING, likely * _EACH_COUNTED ** len(line.cells)))


def _question(part: str, line: Line, *choices: Labels) -> ValueError:
    return ValueError(
        f"the first {part} has {cells.quote(line.cells)}, which may be labels or payoffs;"
        f" {labels_advice(*choices)}"
    )


def _transposed(rows: list[list[str]]) -> list[list[str]]:
    width = max(map(len, rows))
    return [[row[j] if j < len(row) else "" for row in rows] for j in range(width)]
