"""Reading and writing files, so that none is left half written and every error names its file."""

import contextlib
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from jaxmarl_minimax.core import memory

DRAFT = ".draft-"
_ALWAYS_READABLE = 2**20  # bytes, which take less time to read than the limits do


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
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f"{DRAFT}{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file)
            if target.is_file():
                shutil.copymode(target, draft)
            move(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """Rename a file, so that not even a power cut leaves a later rename without this one."""
    source.replace(target)
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_json(path: Path, contents: object) -> None:
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(contents, indent=1))


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], *, compress: bool = False) -> None:
    """As `.npz`. A type that NumPy lacks, such as bfloat16, is stored as a field of that name."""

    def storable(x: np.ndarray) -> np.ndarray:
        return x.view([(x.dtype.name, f"V{x.itemsize}")]) if x.dtype.isbuiltin == 2 else x

    save = np.savez_compressed if compress else np.savez
    with atomic_write(path) as draft:
        save(draft, allow_pickle=False, **{name: storable(x) for name, x in arrays.items()})


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The archive has a CRC for each array, which reading it tests."""
    with zipfile.ZipFile(path) as archive:
        check_readable(sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file, np.load(file) as arrays:
        return {
            name: x.view(jnp.dtype(*x.dtype.names)) if x.dtype.names else x
            for name, x in arrays.items()
        }


def check_readable(size: int) -> None:
    advice = "open it where there is more"
    if size > _ALWAYS_READABLE:
        memory.check_fits("its contents", size, "memory", memory.free_memory(), advice)
