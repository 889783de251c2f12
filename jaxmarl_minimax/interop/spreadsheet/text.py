"""Text as rows of cells."""

import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np

from jaxmarl_minimax.interop.spreadsheet import cells
from jaxmarl_minimax.interop.spreadsheet.rows import Row, check_cells, trimmed

_DELIMITERS = "\t;,| "  # a tie goes to the earlier, since a comma may be a decimal mark
_SAMPLED_LINES, _SAMPLED_CELLS = 50, 20
# Of a line that is neither blank nor a plain comment.
_LINE_START = re.compile(r"^[^\S\n]*+((?!# [^\t;,\n]*+$)\S.{0,1000})", re.MULTILINE)
_MARKUP = re.compile(r"```\w*|(?=.*---)[-=+|: ]++")  # Markdown's fences and rules
_OTHERWISE_DELIMITED = re.compile(r"[\t;]|^,|^[^\s(\[]*, |[^\W\d],|,[^\W\d]")
_IN_BRACKETS = r"[(\[][^()\[\]]{3,80}+[)\]]"


def split_text(text: str) -> tuple[list[Row], str]:
    """The rows that are not blank or comments, and the delimiter."""
    lines = text.count("\n") + 1
    check_cells(lines, lines)
    sample = [x[1] for x in itertools.islice(_LINE_START.finditer(text), _SAMPLED_LINES)]
    delimiter = max(_DELIMITERS, key=lambda x: (_votes(sample, x), x != " " and x in text))
    check_cells(lines, lines + _count(text, delimiter))
    rows = list(_rows(text.split("\n"), delimiter))
    data = [row for row in rows if not _is_comment(row, delimiter)] or rows
    width = len(data[-1].cells) if data else 0
    if delimiter == " ":
        return list(itertools.dropwhile(lambda row: _is_sentence(row, width), data)), delimiter
    # NumPy writes a header as a comment.
    kept = (row for row in rows if len(row.cells) == width or not _is_comment(row, delimiter))
    return [_uncommented(row) for row in kept], delimiter


def _rows(lines: list[str], delimiter: str, strict: bool = True) -> Iterator[Row]:
    lines = [_prepared(line, delimiter) for line in lines]
    ended = (f"{line}\n" for line in lines)
    reader, start = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict), 0
    try:
        for record in reader:
            if kept := trimmed(record):
                quoted = lines[start].startswith('"'), lines[reader.line_num - 1].endswith('"')
                yield Row(start + 1, kept, quoted)
            start = reader.line_num
    except csv.Error as error:
        cause = str(error).replace("\t", "\\t")
        raise ValueError(f"line {start + 1}: check the quotes and separators ({cause})") from error


def _prepared(line: str, delimiter: str) -> str:
    """A line that `csv` splits rightly: a pair in brackets is one cell, in quotes or not."""
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    if line.startswith("# "):
        return line.replace('"', "")
    if _MARKUP.fullmatch(line):
        return ""
    if '"' in line or not ("(" in line or "[" in line):
        return line
    cell = rf"(?<![^{delimiter}]) {{0,20}}+({_IN_BRACKETS}) {{0,20}}(?![^{delimiter}])"
    return re.sub(cell, lambda x: f'"{x[1]}"' if cells.split_pair(x[1]) else x[0], line)


def _votes(lines: list[str], delimiter: str) -> int:
    """How many lines `delimiter` splits into payoffs of one kind, and a label or two."""
    votes = 0
    if delimiter == " ":  # a last resort, since titles and labels have spaces too
        lines = [line for line in lines if not _OTHERWISE_DELIMITED.search(line)]
        votes -= sum(cells.is_number(line) for line in lines if " " not in line.strip())
    for row in _rows(lines, delimiter, strict=False):
        first, *rest = row.cells[row.indent :][:_SAMPLED_CELLS]
        names = [x for x in rest if cells.is_word(x) and not re.search("[\t;,]", x)][:2]
        payoffs = [x for x in rest if x not in names and not cells.is_gap(x)]
        alike = all(map(cells.is_number, payoffs)) or all(map(cells.split_pair, payoffs))
        votes += bool(rest) and alike and (bool(payoffs) or cells.is_payoff(first))
    return votes


def _count(text: str, delimiter: str) -> int:
    if delimiter != " ":
        return text.count(delimiter)
    blank = np.frombuffer(text.encode(errors="replace"), np.uint8) <= ord(" ")
    return int(np.count_nonzero(blank[1:] > blank[:-1])) - text.count("\n")


def _is_comment(row: Row, delimiter: str) -> bool:
    return row.cells[0].startswith("# ") or (delimiter == " " and row.cells[0] == "#")


def _uncommented(row: Row) -> Row:
    if row.cells[0].startswith("# ") and cells.is_text(row.cells):
        return row._replace(cells=[row.cells[0][2:], *row.cells[1:]])
    return row


def _is_sentence(row: Row, width: int) -> bool:
    """Between spaces, a title falls into words, and only their number tells it from a header."""
    wordy = cells.is_text(row.cells) or sum(map(cells.is_word, row.cells)) > 2
    return wordy and len(row.cells) not in (width - 1, width)
