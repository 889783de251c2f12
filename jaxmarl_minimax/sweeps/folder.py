"""A sweep's results on disk. `docs/sweeps.md` gives the format."""

import contextlib
import dataclasses
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from jaxmarl_minimax.sweeps.result import Result, Timings

FORMAT = 1
_SETTINGS, _METRICS, _POLICIES, _RUN = "settings.json", "metrics.nc", "policies.npz", "run.json"


def claim(folder: Path, settings: dict[str, Any]) -> bool:
    """Reserve `folder` for a sweep with these settings, and say whether it has finished there."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        # Exclusive, so that of two sweeps that start together only one gets the folder.
        with contextlib.suppress(FileExistsError), (folder / _SETTINGS).open("x") as file:
            json.dump({"format": FORMAT, "settings": settings}, file, indent=1)
    if not (folder / _SETTINGS).exists():
        raise FileExistsError(f"{folder} already holds other files; choose an empty or new folder")
    stored, finished = _read_settings(folder), (folder / _RUN).exists()
    if differing := [key for key in stored | settings if stored.get(key) != settings.get(key)]:
        advice = "" if finished else ", or delete it if that sweep has stopped: it left no results"
        raise FileExistsError(
            f"{folder} belongs to a sweep with different {', '.join(differing)};"
            f" choose an empty or new folder{advice}"
        )
    return finished


def save(folder: Path, result: Result) -> None:
    """Write into a claimed folder. `run.json` goes last, and marks the sweep as finished."""
    with _whole_or_nothing(folder / _METRICS) as path:
        result.metrics.to_netcdf(path, engine="scipy")
    with _whole_or_nothing(folder / _POLICIES) as path:
        np.savez(path, allow_pickle=False, **result.policies)
    with _whole_or_nothing(folder / _RUN) as path:
        run = {"timings": dataclasses.asdict(result.timings), "machine": result.machine}
        path.write_text(json.dumps(run, indent=1))


def load(folder: str | os.PathLike[str]) -> Result:
    """Read the results that `sweep(..., out=folder)` wrote."""
    folder = Path(folder)
    if not (folder / _RUN).exists():
        raise FileNotFoundError(f"{folder} holds no finished sweep: it has no {_RUN}")
    settings = _read_settings(folder)
    with _reading(folder / _METRICS) as path:
        metrics = xarray.load_dataset(path, engine="scipy")
    with _reading(folder / _POLICIES) as path, np.load(path) as archive:
        policies = dict(archive)
    with _reading(folder / _RUN) as path:
        run = json.loads(path.read_bytes())
        return Result(metrics, policies, settings, Timings(**run["timings"]), run["machine"])


def _read_settings(folder: Path) -> dict[str, Any]:
    with _reading(folder / _SETTINGS) as path:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']}, and this version reads {FORMAT}")
        return dict(stored["settings"])


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Path]:
    """Name the file, whichever library finds fault with it."""
    try:
        yield path
    except Exception as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"cannot read {path}: {type(error).__name__}: {reason}") from error


@contextlib.contextmanager
def _whole_or_nothing(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
