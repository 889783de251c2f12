"""Games from files, by their extension, and from DataFrames."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxtyping import ArrayLike

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.names import Frame, action_names
from jaxmarl_minimax.interop.matrix_text import Matrix, check_free_memory
from jaxmarl_minimax.interop.nfg import parse_nfg
from jaxmarl_minimax.interop.npz import load_npy, load_npz
from jaxmarl_minimax.interop.spreadsheet import parse_spreadsheet, read_rows
from jaxmarl_minimax.interop.spreadsheet.frame import read_frame
from jaxmarl_minimax.interop.spreadsheet.options import Decimal, Form, Labels, Options, how_to_set
from jaxmarl_minimax.interop.spreadsheet.rows import without_titles
from jaxmarl_minimax.interop.spreadsheet.workbook import read_workbook

MOST_TEXT_BYTES = 2**27
_COPIES_OF_TEXT = 6

_TEXTS, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(
    source: Path | Frame,
    repeated: bool = False,
    discount: ArrayLike = 0.9,
    labels: Labels | None = None,
    form: Form | None = None,
    pairs: bool | None = None,
    decimal: Decimal | None = None,
    diagonal: float | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> MarkovGame:
    """A matrix game from text, a workbook or a DataFrame. `docs/files.md` gives the options."""
    options = Options(labels, form, pairs, decimal, diagonal)
    options.check()
    suffix = source.suffix.lower() if isinstance(source, Path) else None
    with _naming(source if isinstance(source, Path) else "the DataFrame"):
        if sheet is not None and suffix not in _WORKBOOKS:
            raise ValueError("sheet is an option of workbooks only")
        if encoding is not None and suffix not in _TEXTS:
            raise ValueError("encoding is an option of text files only")
        if not isinstance(source, Path):
            matrix = read_frame(source, options)
        elif suffix in _WORKBOOKS:
            matrix = read_rows(without_titles(read_workbook(source, sheet)), options)
        else:
            matrix = parse_spreadsheet(_read_text(source, encoding), options)
        return _game(matrix, repeated, discount)


def read_nfg(
    path: Path, repeated: bool = False, discount: ArrayLike = 0.9, encoding: str | None = None
) -> MarkovGame:
    with _naming(path):
        return _game(parse_nfg(_read_text(path, encoding)), repeated, discount)


def read_npy(path: Path, repeated: bool = False, discount: ArrayLike = 0.9) -> MarkovGame:
    with _naming(path):
        return _game(load_npy(path), repeated, discount)


def read_npz(path: Path, discount: ArrayLike | None = None) -> MarkovGame:
    """A saved game, with its own discount unless one is given."""
    with _naming(path):
        game = load_npz(path)
    return game if discount is None else game.replace(discount=discount)


READERS: dict[str, Callable[..., MarkovGame]] = dict.fromkeys(_TEXTS + _WORKBOOKS, read_table)
READERS |= {".npy": read_npy, ".nfg": read_nfg, ".npz": read_npz}


def _game(matrix: Matrix, repeated: bool, discount: ArrayLike) -> MarkovGame:
    payoff, row, col = matrix
    game = MarkovGame.from_matrix(payoff, repeated=repeated, discount=discount)
    if not (row or col):
        return game
    return game.named(row=row and action_names(row), col=col and action_names(col))


def _read_text(path: Path, encoding: str | None) -> str:
    if (size := path.stat().st_size) > MOST_TEXT_BYTES:
        raise ValueError(f"it has {size:,} bytes; the limit is {MOST_TEXT_BYTES // 2**20} MiB")
    check_free_memory(f"{size:,} bytes of text", _COPIES_OF_TEXT * size)
    try:
        return path.read_text(str(encoding or "utf-8")).removeprefix("\N{BYTE ORDER MARK}")
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not a text encoding") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        choices = {"cp1252": "for Western Windows text", "utf-16": "for Excel's Unicode text"}
        raise ValueError(
            f"line {line} is not {encoding or 'UTF-8'} text; save the file as UTF-8, or"
            f" {how_to_set('encoding', choices)}"
        ) from error


@contextlib.contextmanager
def _naming(source: Path | str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {' '.join(str(error).splitlines())}") from error
