"""What an unfinished sweep keeps: its plan, its finished batches, and those still in training."""

import contextlib
import dataclasses
import json
import shutil
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxmarl_minimax.core.files import atomic_write, read_arrays, reading, writing
from jaxmarl_minimax.sweeps.plan import Plan
from jaxmarl_minimax.sweeps.runner import Batch, Task

_KEPT = 2  # checkpoints of a batch: the newest, and one to fall back on
_ORBAX = threading.Lock()  # it numbers its operations globally, so they must not overlap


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
            with atomic_write(path) as draft:
                draft.write_text(json.dumps([dataclasses.asdict(plan) for plan in plans]))
        with reading(path):
            return [Plan(**plan) for plan in json.loads(path.read_bytes())]

    def finish(self, number: int, batch: Batch) -> None:
        with atomic_write(self._finished(number)) as draft:
            _write(draft, batch)
        shutil.rmtree(self._unfinished(number), ignore_errors=True)

    def finished(self, task: Task, number: int) -> Batch | None:
        """None if the batch has yet to be run, or must be run again."""
        if (path := self._finished(number)).exists():
            with _warning("running a batch again"), reading(path):
                return _read(path, task.batch_shapes(finished=True))
        return None

    def save(self, number: int, batch: Batch) -> None:
        folder = self._unfinished(number)
        if (path := folder / str(batch.step)).exists():
            return
        _tidy(folder)
        try:
            with _ORBAX, writing(path):
                _checkpointer().save(path.absolute(), args=_BatchArgs(batch))
        finally:
            _tidy(folder)

    def restore(self, task: Task, number: int) -> Batch | None:
        """The newest checkpoint of a batch that is whole, if any is."""
        shapes = _BatchArgs(task.batch_shapes(finished=False))
        for path in _newest_first(self._unfinished(number)):
            with _warning("going back before a checkpoint"), _ORBAX, reading(path):
                return _checkpointer().restore(path.absolute(), args=shapes)
            shutil.rmtree(path, ignore_errors=True)
        return None

    def _finished(self, number: int) -> Path:
        return self.folder / f"batch-{number}.npz"

    def _unfinished(self, number: int) -> Path:
        return self.folder / f"batch-{number}"


class _BatchHandler(ocp.CheckpointHandler):
    """Orbax's own handler writes NumPy arrays on host 0 alone, and reads damaged ones unawares."""

    def save(self, directory: Any, args: "_BatchArgs") -> None:
        _write(Path(directory, "batch.npz"), args.batch)

    def restore(self, directory: Any, args: "_BatchArgs") -> Batch:
        return _read(Path(directory, "batch.npz"), args.batch)


@ocp.args.register_with_handler(_BatchHandler, for_save=True, for_restore=True)
@dataclasses.dataclass
class _BatchArgs(ocp.args.CheckpointArgs):
    batch: Batch


def _checkpointer() -> ocp.Checkpointer:
    # Each host saves its own batches, whenever it likes.
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    return ocp.Checkpointer(_BatchHandler(), multiprocessing_options=alone)


def _write(path: Path, batch: Batch) -> None:
    np.savez(path, *jax.tree.leaves(batch), allow_pickle=False)


def _read(path: Path, shapes: Batch) -> Batch:
    """The archive has a checksum for each array, which reading it tests."""
    expected, structure = jax.tree.flatten(shapes)
    leaves = list(read_arrays(path).values())
    if [x.shape for x in leaves] != [x.shape for x in expected]:
        raise ValueError("its arrays do not fit this sweep")
    # NumPy stores a type such as bfloat16 as plain bytes.
    typed = [x.view(like.dtype) for x, like in zip(leaves, expected, strict=True)]
    return jax.tree.unflatten(structure, typed)


def _newest_first(folder: Path) -> list[Path]:
    """Orbax gives a checkpoint its name, which is its step, only once it is complete."""
    complete = [path for path in folder.glob("*") if path.name.isdigit()]
    return sorted(complete, key=lambda path: -int(path.name))


def _tidy(folder: Path) -> None:
    """Remove old checkpoints, and whatever a save that was cut short has left."""
    for path in set(folder.glob("*")) - set(_newest_first(folder)[:_KEPT]):
        shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def _warning(remedy: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        print(f"warning: {remedy}: {error}", file=sys.stderr)
