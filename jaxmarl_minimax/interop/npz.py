"""A `MarkovGame` as a NumPy archive, and a matrix as a NumPy array, with no pickle."""

import contextlib
import json
import math
import os
import pkgutil
import tokenize
import zipfile
import zlib
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.files import atomic_write
from jaxmarl_minimax.envs.listing import MOST_OUTCOMES
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.names import Names
from jaxmarl_minimax.envs.tables import LAYOUT
from jaxmarl_minimax.interop.matrix_text import Matrix, check_free_memory, check_size
from jaxmarl_minimax.solvers.bellman import check_game

_REQUIRED = "reward", "successor", "prob"
_MOST_ARRAY_BYTES = 2**30
_BYTES_AN_ENTRY = 30  # at most, with the copies that checking a game makes
BROKEN_ARCHIVE: tuple[type[Exception], ...] = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
# Damage may name any method of compression that this Python was built with.
for _error in ("lzma:LZMAError", "compression.zstd:ZstdError"):
    with contextlib.suppress(ImportError):
        BROKEN_ARCHIVE += (pkgutil.resolve_name(_error),)
_BROKEN_HEADER = tokenize.TokenError, SyntaxError, TypeError


def save_game(game: MarkovGame, path: str | os.PathLike[str]) -> None:
    """Write a game, and its names, to a `.npz` file that `make` reads.

    Names that are strings, numbers or tuples of them come back as they were, and others as text.

    Args:
        game: What to save.
        path: The file, whose name ends in `.npz`.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.save_game(jm.make("rock-paper-scissors"), "game.npz")
        >>> jm.make("game.npz")
        MarkovGame([S, A, B, K]=(1, 3, 3, 1), discount=0.9)
    """
    check_game(game)
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"the file's name must end in .npz, not {os.fspath(path)!r}")
    arrays = {name: np.asarray(getattr(game, name)) for name in LAYOUT}
    # By way of text, so that float32's 0.9 is still 0.9 in float64.
    arrays["discount"] = np.array(float(str(np.asarray(game.discount))))
    if game.observations is not None:
        arrays["observations"] = np.asarray(game.observations)
    if names := game.names:
        text = json.dumps([names.states, names.row, names.col], default=_plain)
        arrays["names"] = np.array(text, np.bytes_)
        Names(*_parse_names(arrays["names"]))  # different names may have the same text
    with atomic_write(Path(path).expanduser().resolve()) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def load_npz(path: Path) -> MarkovGame:
    with _readable(".npz"), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if missing := [name for name in _REQUIRED if name not in members]:
            raise ValueError(f"this is not a saved game: it has no {' or '.join(missing)}")
        for name in members:
            checks.check_choice("array", name, [*LAYOUT, "discount", "observations", "names"])
        with contextlib.ExitStack() as stack:
            files = {name: stack.enter_context(archive.open(x)) for name, x in members.items()}
            shapes = [_declared_shape(file, members[name]) for name, file in files.items()]
            check_free_memory("its tables", _BYTES_AN_ENTRY * sum(map(math.prod, shapes)))
            arrays = {name: npy.read_array(file) for name, file in files.items()}
    names = arrays.pop("names", None)
    game = MarkovGame(**{name: x if x.ndim else x.item() for name, x in arrays.items()})
    return game if names is None else game.named(*_parse_names(names))


def load_npy(path: Path) -> Matrix:
    with _readable(".npy"), path.open("rb") as file:
        if len(shape := _declared_shape(file, "the array")) != 2:
            raise ValueError(f"a payoff matrix has two axes, but the array has shape {shape}")
        check_size(*shape)
        return Matrix(npy.read_array(file), None, None)


@contextlib.contextmanager
def _readable(suffix: str) -> Iterator[None]:
    try:
        yield
    except BROKEN_ARCHIVE + _BROKEN_HEADER as error:
        raise ValueError(f"this is not a readable {suffix} file: {error}") from error


def _declared_shape(file: IO[bytes], name: str) -> tuple[int, ...]:
    """Check the header before the array is read: a small file may declare a huge one."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    size = math.prod(shape)
    if max(size, *shape, 0) > MOST_OUTCOMES or size * dtype.itemsize > _MOST_ARRAY_BYTES:
        raise ValueError(
            f"{name} has shape {shape}; the limit is {MOST_OUTCOMES:,} entries"
            f" and {_MOST_ARRAY_BYTES // 2**30} GiB"
        )
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    check_free_memory(f"the entries of {name}", size * dtype.itemsize)
    file.seek(0)
    return shape


def _plain(name: Hashable) -> object:
    return name.item() if isinstance(name, np.generic) else str(name)


def _parse_names(text: np.ndarray) -> tuple[tuple[Hashable, ...], ...]:
    def tupled(name: Hashable | list[Hashable]) -> Hashable:
        return tuple(map(tupled, name)) if isinstance(name, list) else name

    try:
        states, row, col = (tuple(map(tupled, names)) for names in json.loads(text.item()))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            "names must be JSON text: [states, row actions, column actions]"
        ) from error
    return states, row, col
