"""Reading and writing files, so that none is left half written and every error names its file."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

DRAFT = ".draft-"


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except Exception as error:
        raise ValueError(f"cannot read {path}: {type(error).__name__}: {_line(error)}") from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, ValueError) as error:  # Orbax reports a full disk as a ValueError
        raise OSError(f"cannot write {path}: {_line(error)}") from error


@contextlib.contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` once it is safely on the disk."""
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _line(error: Exception) -> str:
    """Without the source locations that TensorStore appends."""
    return " ".join(str(error).partition(" [source locations")[0].split())
