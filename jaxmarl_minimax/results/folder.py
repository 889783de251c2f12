"""A sweep's results on disk. `docs/results.md` gives the format."""

import contextlib
import dataclasses
import json
import os
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from jaxmarl_minimax.core.files import DRAFT, atomic_write, read_arrays, reading
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.failures import FAILED, warn_of_failures
from jaxmarl_minimax.results.result import Result, Timings

FORMAT = 1
UNFINISHED = "unfinished"
_SETTINGS, _ARRAYS, _LOCK = "settings.json", "settings.npz", ".lock"
_METRICS, _POLICIES, _RUN = "metrics.nc", "policies.npz", "run.json"


def is_finished(folder: Path) -> bool:
    return (folder / _RUN).exists()


@contextlib.contextmanager
def claim(folder: Path, description: Description, *, leading: bool) -> Iterator[None]:
    """Hold `folder` for this sweep, or refuse it untouched. The leading host must come first."""
    if not (leading or (folder / _SETTINGS).exists()):
        raise FileNotFoundError(f"{folder} is not the folder that host 0 sees; hosts must share it")
    _check_belongs(folder, description)
    if is_finished(folder):
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, leading):
        _check_belongs(folder, description)  # another sweep may have come and gone
        if not (folder / _SETTINGS).exists():
            parts = {name: getattr(description, name) for name in ("sweep", "shared", "varied")}
            _write_json(folder / _SETTINGS, {"format": FORMAT, **parts})
        if leading and not is_finished(folder):
            (folder / UNFINISHED).mkdir(exist_ok=True)
            for draft in folder.rglob(f"{DRAFT}*"):  # left by a process that was killed
                draft.unlink()
        yield


def save(folder: Path, result: Result) -> None:
    """Write into a claimed folder. `run.json` goes last, and marks the sweep as finished."""
    with atomic_write(folder / _METRICS) as path:
        result.metrics.assign(finite=result.finite).to_netcdf(path, engine="scipy")
    with atomic_write(folder / _POLICIES) as path:
        np.savez(path, allow_pickle=False, **result.policies)
    with atomic_write(folder / _ARRAYS) as path:
        np.savez_compressed(path, allow_pickle=False, **result.description.arrays)
    run = {"timings": dataclasses.asdict(result.timings), "machine": result.machine}
    _write_json(folder / _RUN, run | {"shapes": result.shapes})
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    (folder / _LOCK).unlink(missing_ok=True)


def load(folder: str | os.PathLike[str]) -> Result:
    """Read the results that `sweep(..., out=folder)` wrote, and warn of any failed runs."""
    result = read(Path(folder).expanduser())
    warn_of_failures(result.metrics)
    return result


def read(folder: Path) -> Result:
    if not is_finished(folder):
        begun = (folder / _SETTINGS).exists()
        why = "run the same sweep again to finish it" if begun else f"it has no {_RUN}"
        raise FileNotFoundError(f"{folder} holds no finished sweep: {why}")
    description = _read_description(folder)
    with reading(folder / _ARRAYS) as path:
        description.arrays.update(read_arrays(path))
    with reading(folder / _METRICS) as path:
        metrics = xarray.load_dataset(path, engine="scipy")
        metrics, finite = metrics.drop_vars("finite"), metrics["finite"]
        if FAILED not in metrics.coords:  # the format requires only `finite`, of the last step
            metrics.coords[FAILED] = ~finite & (metrics.step == metrics.step.values[-1])
    with reading(folder / _POLICIES) as path:
        policies = read_arrays(path)
    with reading(folder / _RUN) as path:
        run = json.loads(path.read_bytes())
        timings = Timings(**run["timings"])
        return Result(
            metrics, policies, finite, timings, run["machine"], description, run["shapes"]
        )


def _check_belongs(folder: Path, description: Description) -> None:
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    if _SETTINGS not in names:
        if any(not name.startswith((_LOCK, DRAFT)) for name in names):
            raise FileExistsError(
                f"{folder} already holds other files; choose an empty or new folder"
            )
    elif differing := description.differences(_read_description(folder)):
        named = textwrap.shorten(", ".join(differing), 400, placeholder=" and more")
        raise FileExistsError(
            f"{folder} belongs to a sweep with different {named}; choose an empty or new folder"
        )


@contextlib.contextmanager
def _locked(folder: Path, leading: bool) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    import fcntl  # Windows lacks it, and can still sweep without a folder

    with (folder / _LOCK).open("a+") as file:
        # The leader shows that it is alone, and then lets the sweep's other hosts in.
        for mode in [fcntl.LOCK_EX] * leading + [fcntl.LOCK_SH]:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BlockingIOError(f"{folder} is in use by a sweep that is running") from None
        yield


def _read_description(folder: Path) -> Description:
    with reading(folder / _SETTINGS) as path:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']}, and this version reads {FORMAT}")
        return Description(dict(stored["sweep"]), dict(stored["shared"]), list(stored["varied"]))


def _write_json(path: Path, contents: dict[str, Any]) -> None:
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(contents, indent=1))
