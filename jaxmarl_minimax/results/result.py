"""What a sweep returns."""

import dataclasses
import importlib.metadata
import operator
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.export import write_csv
from jaxmarl_minimax.results.failures import Label, list_failures
from jaxmarl_minimax.results.rebuild import rebuild
from jaxmarl_minimax.results.settings import format_setting

Point = Mapping[str, Any]


@dataclasses.dataclass
class Timings:
    """Wall time. Solving the game counts as evaluation."""

    compile_seconds: float
    train_seconds: float
    evaluate_seconds: float
    updates: int

    @property
    def updates_per_second(self) -> float:
        return self.updates / self.train_seconds


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """A finished sweep.

    Attributes:
        metrics: Learning curves over `(*grid, seed, step)`. Their coordinate `run_failed` marks the
            evaluations at which a run had failed, and `summarize` and the plots count those.
        policies: The final policies, each as `[*grid, seed, ...]`. Where grid points differ in
            shape, the smaller are padded with NaN.
        finite: Over `(*grid, seed)`, whether a run's policies and last metrics are all finite.
        timings: Where the time went.
        machine: The hardware and package versions that it ran on.
    """

    metrics: xarray.Dataset
    policies: dict[str, np.ndarray] = dataclasses.field(repr=False)
    finite: xarray.DataArray = dataclasses.field(repr=False)
    timings: Timings
    machine: dict[str, Any]
    description: Description = dataclasses.field(repr=False)
    shapes: list[dict[str, Any]] = dataclasses.field(repr=False)
    jobs: Sequence[Any] = dataclasses.field(default=(), repr=False)  # which `load` cannot supply

    @property
    def final(self) -> xarray.Dataset:
        """The metrics at the last step."""
        return self.metrics.isel(step=-1)

    @property
    def failed_runs(self) -> list[dict[str, Label]]:
        """Each run that failed at any evaluation, as its labels and seed: `metrics.sel(run)`."""
        return list_failures(self.metrics)

    @property
    def settings(self) -> dict[str, Any]:
        """By path, every setting that the grid does not change, and the arguments of `sweep`."""
        listed = {"seeds": self.metrics.seed.values, "points": self.metrics.step.values}
        return (
            self.description.shared
            | self.description.sweep
            | {k: x.tolist() for k, x in listed.items()}
        )

    @property
    def grid(self) -> dict[str, list[Any]]:
        """Each swept path's labels."""
        return {str(path): self.finite[path].values.tolist() for path in self.finite.dims[:-1]}

    def arrays(self, point: Point | None = None) -> dict[str, np.ndarray]:
        """One grid point's `policies`, without padding. `point` labels each swept path."""
        index, number = self._find(point)
        shapes = next(group["policies"] for group in self.shapes if number in group["points"])
        return {
            name: self.policies[name][tuple(index)][..., *map(slice, shape)]
            for name, shape in shapes.items()
        }

    def policy(
        self, seed: int = 0, point: Point | None = None, *, given: Mapping[str, Any] | None = None
    ) -> Any:
        """One run's final policy: `[S, A]` probabilities in a Markov game, or else a function.

        `point` and `given` are as for `experiment`.
        """
        if seed not in (seeds := self.metrics.indexes["seed"]):
            raise ValueError(f"seed {seed!r} is not one of this sweep's {len(seeds):,}")
        kept = {name: x[seeds.get_loc(seed)] for name, x in self.arrays(point).items()}
        if "row" in kept:
            return kept["row"]
        return self._experiment(point, "", given, to_train=False).policy(kept)

    def experiment(
        self, point: Point | None = None, *, part: str = "", given: Mapping[str, Any] | None = None
    ) -> Any:
        """The experiment at a grid point. After `load`, it is rebuilt from the settings.

        Args:
            point: A label for each swept path.
            part: The path of the one part to rebuild, such as `"env"`.
            given: By path, the fields that were your own functions, modules or classes.
        """
        return self._experiment(point, part, given, to_train=True)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the curves, with a row for each grid point, seed and step."""
        write_csv(Path(path).expanduser(), self.metrics, list(self.grid))

    def position(self, path: str, value: Any) -> int:
        """Where a label, or the value that it stands for, lies along a swept path."""
        checks.check_choice("swept path", path, self.grid)
        labels = self.grid[path]
        if isinstance(value, int | float) and value in labels:
            return labels.index(value)
        texts = [format_setting(label) for label in labels]
        checks.check_choice(f"value of {path}", format_setting(value), texts)
        return texts.index(format_setting(value))

    def _experiment(
        self, point: Point | None, part: str, given: Mapping[str, Any] | None, *, to_train: bool
    ) -> Any:
        number = self._find(point)[1]
        if self.jobs and not given:
            return operator.attrgetter(part)(self.jobs[number]) if part else self.jobs[number]
        return rebuild(self.description, number, part, given or {}, to_train=to_train)

    def _find(self, point: Point | None) -> tuple[list[int], int]:
        """A grid point's index, and its number."""
        chosen = {path: self.position(path, value) for path, value in (point or {}).items()}
        if missing := [path for path, x in self.grid.items() if path not in chosen and len(x) > 1]:
            raise ValueError(f"say which grid point: give a value for {', '.join(missing)}")
        index = [chosen.get(path, 0) for path in self.grid]
        return index, int(np.ravel_multi_index((*index, 0), (*self.finite.shape[:-1], 1)))


def describe_machine(workers: Sequence[Any]) -> dict[str, Any]:
    packages = "jaxmarl-minimax", "jax", "jaxlib", "flax", "optax", "numpy"
    return {
        "device": workers[0].device_kind,
        "workers": len(workers),
        "hosts": jax.process_count(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{name: _version(name) for name in packages},
    }


def _version(package: str) -> str | None:
    """None where the package runs from its source folder, without being installed."""
    return next((found.version for found in importlib.metadata.distributions(name=package)), None)
