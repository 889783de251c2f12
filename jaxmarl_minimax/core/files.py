"""Reading and writing files, so that none is left half written and every error names its file."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np

DRAFT = ".draft-"


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except Exception as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"cannot read {path}: {type(error).__name__}: {reason}") from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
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


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.load(file) as archive:
        return dict(archive)
