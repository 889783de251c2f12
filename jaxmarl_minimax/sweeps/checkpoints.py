"""What an unfinished sweep keeps: its plan, its finished batches, and those still in training."""

import contextlib
import dataclasses
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import jax

from jaxmarl_minimax.core.files import read_arrays, reading, write_arrays, write_json, writing
from jaxmarl_minimax.sweeps.plan import Plan
from jaxmarl_minimax.sweeps.runner import Batch, Task

_KEPT = 2  # checkpoints of a batch: the newest, and one to fall back on


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """A batch in training is saved under `folder` every `seconds`."""

    folder: Path
    seconds: float | None

    def interval(self, last_save_seconds: float) -> float:
        """By default a minute, or longer for a batch so large that saving would slow it down."""
        return max(60, 20 * last_save_seconds) if self.seconds is None else self.seconds

    def settle(self, plans: list[Plan], *, leading: bool) -> list[Plan]:
        """The plans to follow. Rounding depends on them, so saved work fixes them."""
        path = self.folder / "plan.json"
        if leading and not any(self.folder.glob("batch-*")):
            write_json(path, [dataclasses.asdict(plan) for plan in plans])
        with reading(path):
            return [Plan(**plan) for plan in json.loads(path.read_bytes())]

    def finish(self, number: int, batch: Batch) -> None:
        _write(self._finished(number), batch)
        shutil.rmtree(self._unfinished(number), ignore_errors=True)

    def finished(self, task: Task, number: int) -> Batch | None:
        """None if the batch has yet to be run, or must be run again."""
        if (path := self._finished(number)).exists():
            with _warning("running a batch again"), reading(path):
                return _read(path, task.batch_shapes(finished=True))
        return None

    def save(self, number: int, batch: Batch) -> None:
        with writing(folder := self._unfinished(number)):
            folder.mkdir(exist_ok=True)
        if not (path := folder / f"{batch.step}.npz").exists():
            _write(path, batch)
        for old in _newest_first(folder)[_KEPT:]:
            old.unlink()

    def restore(self, task: Task, number: int) -> Batch | None:
        """The newest checkpoint of a batch that is whole, if any is."""
        for path in _newest_first(self._unfinished(number)):
            with _warning("going back before a checkpoint"), reading(path):
                return _read(path, task.batch_shapes(finished=False))
            path.unlink()
        return None

    def _finished(self, number: int) -> Path:
        return self.folder / f"batch-{number}.npz"

    def _unfinished(self, number: int) -> Path:
        return self.folder / f"batch-{number}"


def _write(path: Path, batch: Batch) -> None:
    write_arrays(path, {f"arr_{i}": leaf for i, leaf in enumerate(jax.tree.leaves(batch))})


def _read(path: Path, shapes: Batch) -> Batch:
    """Tables come last, so a batch that has them also serves a sweep that does not keep them."""
    expected, structure = jax.tree.flatten(shapes)
    arrays = read_arrays(path)
    leaves = [arrays.get(f"arr_{i}") for i in range(len(expected))]
    pairs = zip(leaves, expected, strict=True)
    if any(x is None or (x.shape, x.dtype) != (like.shape, like.dtype) for x, like in pairs):
        raise ValueError("its arrays do not fit this sweep")
    return jax.tree.unflatten(structure, leaves)


def _newest_first(folder: Path) -> list[Path]:
    complete = [path for path in folder.glob("*.npz") if path.stem.isdigit()]
    return sorted(complete, key=lambda path: -int(path.stem))


@contextlib.contextmanager
def _warning(remedy: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        print(f"warning: {remedy}: {error}", file=sys.stderr)
