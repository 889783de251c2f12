"""What an unfinished sweep keeps: its plan, its finished batches, and those still in training."""

import dataclasses
import json
import shutil
import sys
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmarl_minimax.sweeps.files import reading, whole_or_nothing, writing
from jaxmarl_minimax.sweeps.plan import Plan
from jaxmarl_minimax.sweeps.runner import Batch, Task

_KEPT = 2  # checkpoints of a batch: the newest, and one to fall back on
_ORBAX = threading.Lock()  # it numbers its operations globally, so they must not overlap


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """A batch in training is saved under `folder` every `seconds`."""

    folder: Path
    seconds: float

    def settle(self, plans: list[Plan], *, leading: bool) -> list[Plan]:
        """The plans to follow. Rounding depends on them, so saved work fixes them."""
        path = self.folder / "plan.json"
        if leading and not any(self.folder.glob("batch-*")):
            with whole_or_nothing(path) as draft:
                draft.write_text(json.dumps([dataclasses.asdict(plan) for plan in plans]))
        with reading(path):
            return [Plan(**plan) for plan in json.loads(path.read_bytes())]

    def finish(self, number: int, batch: Batch) -> None:
        with whole_or_nothing(self._finished(number)) as draft:
            np.savez(draft, *jax.tree.leaves(batch), allow_pickle=False)
        shutil.rmtree(self._unfinished(number), ignore_errors=True)

    def finished(self, task: Task, number: int) -> Batch | None:
        """None if the batch has yet to be run, or must be run again."""
        if not (path := self._finished(number)).exists():
            return None
        try:
            with reading(path), path.open("rb") as file, np.load(file) as archive:
                return _as_batch(list(archive.values()), task.batch_shapes(finished=True))
        except ValueError as error:
            print(f"warning: running a batch again: {error}", file=sys.stderr)
            return None

    def save(self, number: int, batch: Batch) -> None:
        folder, leaves = self._unfinished(number), jax.tree.leaves(batch)
        if (path := folder / str(batch.step)).exists():
            return
        # As bytes, arrays of any type go through. Orbax refuses empty ones, and checks none.
        arrays = {str(i): _bytes(leaf) for i, leaf in enumerate(leaves) if leaf.size}
        with _ORBAX, writing(path):
            _checkpointer().save(path.absolute(), arrays | {"checksum": _checksum(leaves)})
        for stale in set(folder.iterdir()) - set(_newest_first(folder)[:_KEPT]):
            shutil.rmtree(stale, ignore_errors=True)

    def restore(self, task: Task, number: int) -> Batch | None:
        """The newest checkpoint of a batch that is whole, if any is."""
        shapes = task.batch_shapes(finished=False)
        for path in _newest_first(self._unfinished(number)):
            try:
                with _ORBAX, reading(path):
                    arrays = _checkpointer().restore(path.absolute())
                    leaves = [
                        np.frombuffer(arrays.get(str(i), b""), x.dtype).reshape(x.shape)
                        for i, x in enumerate(jax.tree.leaves(shapes))
                    ]
                    if _checksum(leaves) != arrays["checksum"]:
                        raise ValueError("its checksum is wrong")
                    return _as_batch(leaves, shapes)
            except ValueError as error:
                print(f"warning: going back before a checkpoint: {error}", file=sys.stderr)
                shutil.rmtree(path, ignore_errors=True)
        return None

    def _finished(self, number: int) -> Path:
        return self.folder / f"batch-{number}.npz"

    def _unfinished(self, number: int) -> Path:
        return self.folder / f"batch-{number}"


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # most sweeps end before they need it

    # Each host saves its own batches, whenever it likes.
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _newest_first(folder: Path) -> list[Path]:
    """Orbax gives a checkpoint its name, which is its step, only once it is complete."""
    complete = [path for path in folder.glob("*") if path.name.isdigit()]
    return sorted(complete, key=lambda path: -int(path.name))


def _as_batch(leaves: Sequence[np.ndarray], shapes: Batch) -> Batch:
    expected, structure = jax.tree.flatten(shapes)
    if [(x.shape, x.dtype) for x in leaves] != [(x.shape, x.dtype) for x in expected]:
        raise ValueError("its arrays do not fit this sweep")
    return jax.tree.unflatten(structure, leaves)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.ravel().view(np.uint8)


def _checksum(leaves: Sequence[np.ndarray]) -> int:
    return zlib.crc32(str([zlib.crc32(_bytes(leaf).data) for leaf in leaves]).encode())
