"""Which sweep a folder belongs to, and holding it while that sweep runs."""

import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from jaxmarl_minimax.core.files import DRAFT
from jaxmarl_minimax.results import folder as folders
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.folder import SETTINGS, UNFINISHED

_LOCK = ".lock"


def check_same(folder: Path, stored: Description, ours: Description, unseen: Sequence[str]) -> None:
    """Refuse stored work unless it can be shown to be this sweep's.

    `unseen` names the functions that the sweep calls on the host.
    """
    if stored.program is None:
        why = "was written by version 0.1.0, which kept no record of the program that it ran"
    elif differing := ours.differences(stored):
        why = f"belongs to a sweep with different {_listed(differing)}"
    elif stored.program != ours.program:
        why = (
            "belongs to another program: the settings are the same, but not the code, the data"
            " that it reads, or the version of a package"
        )
    elif unseen:
        why = f"cannot be shown to hold this program, which calls {_listed(unseen)} on the host"
    else:
        return
    raise refusal(folder, why)


def refusal(folder: Path, why: str) -> FileExistsError:
    opening = ". jm.load still opens this one" if folders.is_finished(folder) else ""
    return FileExistsError(f"{folder} {why}; choose an empty or new folder{opening}")


def check_unfinished(folder: Path, ours: Description, unseen: Sequence[str]) -> None:
    """Refuse a folder in which anything but this sweep has been begun."""
    if folders.is_finished(folder):
        path = folder / UNFINISHED / SETTINGS
        adding = folders.is_tidy(folder) and path.exists()
        if adding and ours.differences(folders.read_description(path)):
            raise FileExistsError(
                f"{folder} is part of the way through adding other seeds: run that sweep again"
                f" to finish it, or give up its work by deleting {path.parent}"
            )
    elif (folder / SETTINGS).exists():
        check_same(folder, folders.read_description(folder / SETTINGS), ours, unseen)
    elif folder.exists() and any(not x.name.startswith((_LOCK, DRAFT)) for x in folder.iterdir()):
        raise refusal(folder, "already holds other files")


def begin(folder: Path, description: Description) -> None:
    """Mark a held folder as this sweep's."""
    for draft in list(folder.rglob(f"{DRAFT}*")):  # left by a process that was killed
        draft.unlink()
    if folders.is_finished(folder):
        folders.tidy(folder)
    else:
        folders.write_description(folder / SETTINGS, description)
    (folder / UNFINISHED).mkdir(exist_ok=True)
    folders.write_description(folder / UNFINISHED / SETTINGS, description)


def tidy_if_free(folder: Path) -> None:
    """Clear what a kill has left in a finished folder, unless it is in use or read-only."""
    if not folders.is_tidy(folder):
        with contextlib.suppress(OSError), held(folder, 0):
            folders.tidy(folder)


@contextlib.contextmanager
def held(folder: Path, rank: int) -> Iterator[None]:
    """Each host has a lock, which ends with its process, however that happens.

    Host 0 comes first, and makes sure that no host of an earlier sweep is still writing.
    """
    folder.mkdir(parents=True, exist_ok=True)
    own = folder / (f"{_LOCK}-{rank}" if rank else _LOCK)
    with _locked(own):
        for other in () if rank else folder.glob(f"{_LOCK}-*"):
            with _locked(other):
                pass
        yield


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        (lock := filelock.FileLock(path)).acquire(timeout=0)
    except filelock.Timeout:
        raise BlockingIOError(f"{path.parent} is in use by a sweep that is running") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows deletes it on release
            path.unlink()
        lock.release()


def _listed(names: Sequence[str]) -> str:
    return textwrap.shorten(", ".join(names), 400, placeholder=" and more")
