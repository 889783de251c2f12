"""A sweep's results on disk. `docs/results.md` gives the format.

New results are written whole under `unfinished/`, with `run.json` last. From that moment they are
the folder's results, and their files are moved up one by one. So a kill leaves the old or the new.
"""

import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from jaxmarl_minimax.core.digests import digest_text
from jaxmarl_minimax.core.files import (
    check_readable,
    move,
    read_arrays,
    reading,
    write_arrays,
    write_json,
    writing,
)
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.failures import FAILED, warn_of_failures
from jaxmarl_minimax.results.netcdf import read_netcdf, write_netcdf
from jaxmarl_minimax.results.result import Result, Timings

FORMAT = 2
UNFINISHED, SETTINGS = "unfinished", "settings.json"
_ARRAYS, _METRICS, _POLICIES, _TABLES = "settings.npz", "metrics.nc", "policies.npz", "tables.npz"
_CONTENTS, _RUN = (SETTINGS, _ARRAYS, _METRICS, _POLICIES, _TABLES), "run.json"
_BYTES_PER_JSON_BYTE = 8


def load(folder: str | os.PathLike[str]) -> Result:
    """Read the results that `sweep(..., out=folder)` wrote, and warn of any failed runs.

    Nothing is unpickled, and no code that the folder names is imported.

    Args:
        folder: The sweep's `out`.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]))
        >>> grid = {"learner.exploration": [0.1, 1.0]}
        >>> _ = jm.sweep(experiment, seeds=8, steps=100, grid=grid, out="runs", progress=False)
        >>> jm.load("runs").grid
        {'learner.exploration': [0.1, 1.0]}
    """
    result = read(Path(folder).expanduser())
    warn_of_failures(result.metrics)
    return result


def is_finished(folder: Path) -> bool:
    return (folder / UNFINISHED / _RUN).exists() or (folder / _RUN).exists()


def save(folder: Path, result: Result) -> None:
    """Write into a claimed folder."""
    stage = folder / UNFINISHED
    write_description(stage / SETTINGS, result.description)
    write_arrays(stage / _ARRAYS, result.description.arrays, compress=True)
    write_netcdf(stage / _METRICS, result.metrics.assign(finite=result.finite))
    write_arrays(stage / _POLICIES, result.policies)
    write_arrays(stage / _TABLES, result.tables)
    run = {
        "timings": dataclasses.asdict(result.timings),
        "machine": result.machine,
        "shapes": result.shapes,
        "sha256": {name: _checksum(stage / name) for name in _CONTENTS},
    }
    write_json(stage / _RUN, run | {"checksum": digest_text([json.dumps(run)])})
    tidy(folder)


def is_tidy(folder: Path) -> bool:
    """Whether a finished folder has no `unfinished/`, or one in which seeds are being added."""
    stage = folder / UNFINISHED
    return not stage.exists() or ((stage / SETTINGS).exists() and not (stage / _RUN).exists())


def tidy(folder: Path) -> None:
    """Do what remains of a save to a claimed folder."""
    if not is_tidy(folder):
        stage = folder / UNFINISHED
        for name in (*_CONTENTS, _RUN) if (stage / _RUN).exists() else ():
            if (stage / name).exists():
                with writing(folder / name):
                    move(stage / name, folder / name)
        shutil.rmtree(stage, ignore_errors=True)


def read(folder: Path) -> Result:
    if not is_finished(folder):
        begun = (folder / SETTINGS).exists()
        why = "run the same sweep again to finish it" if begun else "it is empty, or not a sweep's"
        raise FileNotFoundError(f"{folder} holds no finished sweep, with its {_RUN}: {why}")
    while True:
        paths = _locate(folder)
        try:
            return _read({name: path for name, (path, _) in paths.items()})
        except ValueError:
            if paths == _locate(folder):  # or else a sweep was saving, and nothing is damaged
                raise


def write_description(path: Path, description: Description) -> None:
    parts = {name: getattr(description, name) for name in ("program", "sweep", "shared", "varied")}
    write_json(path, {"format": FORMAT, **parts})


def read_description(path: Path) -> Description:
    with reading(path):
        stored = _read_json(path)
        if (number := stored["format"]) not in range(1, FORMAT + 1):
            raise ValueError(f"it has format {number}, and this version reads up to {FORMAT}")
        parts = dict(stored["sweep"]), dict(stored["shared"]), list(stored["varied"])
        return Description(*parts, program=stored["program"] if number > 1 else None)


def _locate(folder: Path) -> dict[str, tuple[Path, int | None]]:
    """Where each file is, and when it was written."""
    stage = folder / UNFINISHED
    homes = [stage, folder] if (stage / _RUN).exists() else [folder]

    def find(name: str) -> tuple[Path, int | None]:
        for home in homes:
            try:
                return home / name, (home / name).stat().st_mtime_ns
            except FileNotFoundError:
                continue
        return folder / name, None

    return {name: find(name) for name in (*_CONTENTS, _RUN)}


def _read(paths: dict[str, Path]) -> Result:
    description = read_description(paths[SETTINGS])
    with reading(paths[_RUN]) as path:
        run = _read_json(path)
        checked = description.program is not None or "sha256" in run  # format 1 has no checksums
        if checked and run.pop("checksum") != digest_text([json.dumps(run)]):
            raise ValueError("it is damaged: its checksum is wrong")
        timings, machine, shapes = Timings(**run["timings"]), run["machine"], run["shapes"]

    def contents[Contents](name: str, parse: Callable[[Path], Contents]) -> Contents:
        with reading(paths[name]) as path:
            if checked and _checksum(path) != run["sha256"][name]:
                raise ValueError("it is damaged, or another sweep's: its checksum is wrong")
            return parse(path)

    contents(SETTINGS, Path.exists)
    description.arrays.update(contents(_ARRAYS, read_arrays))
    policies = contents(_POLICIES, read_arrays)
    tables = contents(_TABLES, read_arrays) if checked else {}
    metrics = contents(_METRICS, read_netcdf)
    with reading(paths[_METRICS]):
        metrics, finite = metrics.drop_vars("finite"), metrics["finite"]
        if FAILED not in metrics.coords:  # format 1 requires only `finite`, of the last step
            metrics.coords[FAILED] = ~finite & (metrics.step == metrics.step.values[-1])
    return Result(metrics, policies, tables, finite, timings, machine, description, shapes)


def _read_json(path: Path) -> dict:
    check_readable(_BYTES_PER_JSON_BYTE * path.stat().st_size)
    return json.loads(path.read_bytes())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
