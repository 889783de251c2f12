"""A payoff matrix as people and programs save it. `docs/files.md` gives the rules.

`text`, `workbook` and `frame` each give rows of cells, and `read_rows` finds the matrix in them.
"""

from jaxmarl_minimax.interop.matrix_text import Matrix
from jaxmarl_minimax.interop.spreadsheet.labels import find_labels
from jaxmarl_minimax.interop.spreadsheet.long_form import read_long_form
from jaxmarl_minimax.interop.spreadsheet.options import Options
from jaxmarl_minimax.interop.spreadsheet.rows import Row, without_titles
from jaxmarl_minimax.interop.spreadsheet.text import split_text
from jaxmarl_minimax.interop.spreadsheet.wide_form import read_wide_form


def read_rows(rows: list[Row], options: Options) -> Matrix:
    return read_long_form(rows, options) or read_wide_form(
        rows, find_labels(rows, options), options
    )


def parse_spreadsheet(text: str, options: Options | None = None) -> Matrix:
    """Read cells separated by commas, semicolons, tabs, bars or spaces.

    Example:
        >>> parse_spreadsheet("Duel\\n;left;right\\nup;1,5;-1/4").payoff.tolist()
        [[1.5, -0.25]]
    """
    rows, delimiter = split_text(text)
    return read_rows(without_titles(rows), (options or Options())._replace(delimiter=delimiter))
