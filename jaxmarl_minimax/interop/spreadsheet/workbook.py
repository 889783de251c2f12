"""One sheet of a workbook as rows of cells, by python-calamine."""

import contextlib
import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.interop.extras import require
from jaxmarl_minimax.interop.matrix_text import check_free_memory
from jaxmarl_minimax.interop.npz import BROKEN_ARCHIVE
from jaxmarl_minimax.interop.spreadsheet.cells import is_payoff, quote, text_of
from jaxmarl_minimax.interop.spreadsheet.options import how_to_set
from jaxmarl_minimax.interop.spreadsheet.rows import Row, check_cells, trimmed

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MOST_UNPACKED_BYTES = 2**28
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
# Calamine lays out the whole rectangle that a sheet's cells span, up to this many.
_MOST_SPANNED, _BYTES_A_SPANNED_CELL = 100_000_000, 32


def read_workbook(path: Path, sheet: str | int | None) -> list[Row]:
    """The chosen sheet, or else the only visible one that has a table."""
    calamine = require("python_calamine", "workbooks")
    with _readable(calamine):
        _check_unpacked_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            shown = calamine.SheetVisibleEnum.Visible
            names = [x.name for x in book.sheets_metadata if x.visible == shown]
            tables: dict[str, list[Row]] = {}
            for name in names if sheet is None else [_chosen(sheet, book.sheet_names)]:
                rows = _rows(calamine, book.get_sheet_by_name(name, load_merged_cells=False))
                if len(names) == 1 or sheet is not None or _has_numbers(rows):
                    tables[name] = rows
                if len(tables) > 1:
                    advice = how_to_set("sheet", {1: "for the first, or give a sheet's name"})
                    raise ValueError(f"there are tables on sheets {quote(list(tables))}; {advice}")
    if not any(tables.values()):
        raise ValueError("no sheet has a table" if sheet is None else "the sheet is empty")
    return tables.popitem()[1]


def _rows(calamine: ModuleType, sheet: "CalamineSheet") -> list[Row]:
    height, width = (last + 1 for last in sheet.end or (0, 0))
    check_cells(height, height * width)
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    texts = (
        trimmed(x.value if isinstance(x, calamine.CellError) else _shown(x) for x in row)
        for row in values
    )
    return [Row(line, cells) for line, cells in enumerate(texts, 1) if cells]


def _has_numbers(rows: list[Row]) -> bool:
    """A sheet of notes may still have one, such as a year."""
    payoffs = (cell for row in rows for cell in row.cells if cell and is_payoff(cell))
    return len(list(itertools.islice(payoffs, 2))) == 2


@contextlib.contextmanager
def _readable(calamine: ModuleType) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # Rust's, which cannot be imported
        if is_panic or isinstance(error, (calamine.CalamineError, *BROKEN_ARCHIVE)):
            raise ValueError(f"this is not a readable workbook: {error}") from error
        raise


def _chosen(sheet: str | int, names: list[str]) -> str:
    """By name, or else by place, counted from 1."""
    if isinstance(sheet, int) and str(sheet) not in names and 1 <= sheet <= len(names):
        return names[sheet - 1]
    checks.check_choice("sheet", str(sheet), names)
    return str(sheet)


def _shown(value: object) -> str:
    """A workbook keeps whole numbers as floats."""
    return text_of(value).removesuffix(".0") if isinstance(value, float) else text_of(value)


def _check_unpacked_size(path: Path) -> None:
    """Rust ends the process if it runs out of memory, so this cannot wait until then."""
    unpacked, spanned = path.stat().st_size, 0
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            for member in archive.infolist():
                with archive.open(member) as file:
                    if last := _LAST_CELL.search(file.read(2000)):
                        columns = sum((x - 64) * 26**i for i, x in enumerate(last[1][::-1]))
                        spanned = max(spanned, min(columns * int(last[2]), _MOST_SPANNED))
    if unpacked > MOST_UNPACKED_BYTES:
        limit = MOST_UNPACKED_BYTES // 2**20
        raise ValueError(f"it unpacks to {unpacked:,} bytes; the limit is {limit} MiB")
    check_free_memory("its sheets", 4 * unpacked + spanned * _BYTES_A_SPANNED_CELL)
