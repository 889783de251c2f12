"""A `MarkovGame` as a NumPy archive, with no pickle."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.listing import MOST_OUTCOMES
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.names import Names
from jaxmarl_minimax.envs.tables import LAYOUT
from jaxmarl_minimax.solvers.bellman import check_game

_REQUIRED = "reward", "successor", "prob"
_MOST_ARRAY_BYTES = 2**30
_BROKEN_ARCHIVE = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
_BROKEN_HEADER = tokenize.TokenError, SyntaxError, TypeError


def save_game(game: MarkovGame, path: str | os.PathLike[str]) -> None:
    """Write a game, and its names, to a `.npz` file that `make` reads.

    Names that are strings, numbers or tuples of them come back as they were, and others as text.
    """
    check_game(game)
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"the file's name must end in .npz, not {os.fspath(path)!r}")
    arrays: dict[str, Any] = {name: np.asarray(getattr(game, name)) for name in LAYOUT}
    # By way of text, so that float32's 0.9 is still 0.9 in float64.
    arrays["discount"] = float(str(np.asarray(game.discount)))
    if game.observations is not None:
        arrays["observations"] = np.asarray(game.observations)
    if names := game.names:
        text = json.dumps([names.states, names.row, names.col], default=_plain)
        Names(*_parse_names(text))  # different names may have the same text
        arrays["names"] = np.bytes_(text)
    with Path(path).expanduser().open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_npz(path: Path) -> MarkovGame:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.removesuffix(".npy"): member for member in archive.namelist()}
            if missing := [name for name in _REQUIRED if name not in members]:
                raise ValueError(f"this is not a saved game: it has no {' or '.join(missing)}")
            for name in members:
                checks.check_choice("array", name, [*LAYOUT, "discount", "observations", "names"])
            arrays = {name: _read(archive, member) for name, member in members.items()}
    except (*_BROKEN_ARCHIVE, *_BROKEN_HEADER) as error:
        raise ValueError(f"this is not a readable .npz file: {error}") from error
    names = arrays.pop("names", None)
    game = MarkovGame(**arrays)
    return game if names is None else game.named(*_parse_names(names))


def _read(archive: zipfile.ZipFile, member: str) -> Any:
    """An array, or a Python scalar. The header goes first: a small file may declare a huge one."""
    with archive.open(member) as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
        size = math.prod(shape)
        if size > MOST_OUTCOMES or size * dtype.itemsize > _MOST_ARRAY_BYTES:
            raise ValueError(
                f"{member} has shape {shape}; the limit is {MOST_OUTCOMES:,} entries"
                f" and {_MOST_ARRAY_BYTES // 2**30} GiB"
            )
        if dtype.hasobject:
            raise ValueError(f"{member} holds pickled objects, which are never loaded")
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
    return array if array.ndim else array.item()


def _plain(name: Hashable) -> Any:
    return name.item() if isinstance(name, np.generic) else str(name)


def _parse_names(text: Any) -> tuple[Any, Any, Any]:
    def tupled(name: Any) -> Any:
        return tuple(map(tupled, name)) if isinstance(name, list) else name

    try:
        states, row, col = tupled(json.loads(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            "names must be JSON text: [states, row actions, column actions]"
        ) from error
    return states, row, col
