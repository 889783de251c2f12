"""Games from files, by their extension."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxtyping import ArrayLike

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.interop.matrix_text import action_names
from jaxmarl_minimax.interop.nfg import parse_nfg
from jaxmarl_minimax.interop.npz import load_npz
from jaxmarl_minimax.interop.spreadsheet import parse_spreadsheet

MOST_TEXT_BYTES = 2**27

_PARSERS = dict.fromkeys([".csv", ".tsv", ".txt"], parse_spreadsheet) | {".nfg": parse_nfg}


def read_matrix(path: Path, repeated: bool = False, discount: ArrayLike = 0.9) -> MarkovGame:
    with _naming(path):
        payoff, row, col = _PARSERS[path.suffix.lower()](_read_text(path))
        game = MarkovGame.from_matrix(payoff, repeated=repeated, discount=discount)
    if not (row or col):
        return game
    return game.named(row=row and action_names(row), col=col and action_names(col))


def read_tables(path: Path, discount: ArrayLike | None = None) -> MarkovGame:
    """A saved game, with its own discount unless one is given."""
    with _naming(path):
        game = load_npz(path)
    return game if discount is None else game.replace(discount=discount)


READERS: dict[str, Callable[..., MarkovGame]] = dict.fromkeys(_PARSERS, read_matrix)
READERS[".npz"] = read_tables


def _read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MOST_TEXT_BYTES:
        raise ValueError(f"it has {size:,} bytes; the limit is {MOST_TEXT_BYTES // 2**20} MiB")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from error


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
