"""What a sweep returns."""

import dataclasses
import functools
import importlib.metadata
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import jax
import numpy as np
import xarray
from jaxtyping import PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.results.description import Description, Entries
from jaxmarl_minimax.results.export import write_csv
from jaxmarl_minimax.results.failures import list_failures
from jaxmarl_minimax.results.labels import Label, Labels, Point
from jaxmarl_minimax.results.rebuild import rebuild
from jaxmarl_minimax.results.settings import setting_at

Given = Mapping[str, object]


class GroupShapes(TypedDict):
    """Some grid points, and the shapes of their arrays before padding. Format 1 has no tables."""

    points: list[int]
    policies: dict[str, list[int]]
    tables: NotRequired[dict[str, list[int]]]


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
    """A finished sweep, as `sweep` and `load` return it.

    Attributes:
        metrics: Learning curves over `(*grid, seed, step)`. Their coordinate `run_failed` marks the
            evaluations at which a run had failed, and `summarize` and the plots count those.
        policies: The final policies, each as `[*grid, seed, ...]`. Where grid points differ in
            shape, the smaller are padded with NaN.
        tables: Likewise what `init=` needs beyond them, such as Q tables, if they were kept.
        finite: Over `(*grid, seed)`, whether a run's policies and last metrics are all finite.
        timings: Where the time went.
        machine: The hardware and package versions that it ran on.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]))
        >>> grid = {"learner.exploration": [0.1, 1.0]}
        >>> result = jm.sweep(experiment, seeds=8, steps=100, grid=grid, progress=False)
        >>> result.final.exploitability.shape, result.failed_runs
        ((2, 8), [])
        >>> result.policy(seed=3, point={"learner.exploration": 1.0}).round(3).tolist()
        [[0.25, 0.75]]
        >>> result.to_csv("curves.csv")
    """

    metrics: xarray.Dataset
    policies: dict[str, np.ndarray] = dataclasses.field(repr=False)
    tables: dict[str, np.ndarray] = dataclasses.field(repr=False)
    finite: xarray.DataArray = dataclasses.field(repr=False)
    timings: Timings
    machine: Entries
    description: Description = dataclasses.field(repr=False)
    shapes: list[GroupShapes] = dataclasses.field(repr=False)
    jobs: Sequence[PyTree] = dataclasses.field(default=(), repr=False)  # which `load` cannot supply

    @property
    def final(self) -> xarray.Dataset:
        """The metrics at the last step."""
        return self.metrics.isel(step=-1)

    @property
    def failed_runs(self) -> list[dict[str, Label]]:
        """Each run that failed at any evaluation, as its labels and seed: `metrics.sel(run)`."""
        return list_failures(self.metrics)

    @property
    def settings(self) -> Entries:
        """By path, every setting that the grid does not change, and the arguments of `sweep`."""
        listed = {"seeds": self.metrics.seed.values, "points": self.metrics.step.values}
        return (
            self.description.shared
            | self.description.sweep
            | {k: x.tolist() for k, x in listed.items()}
        )

    @property
    def grid(self) -> dict[str, list[Label]]:
        """Each axis's labels. An axis is a swept path, or `point` for a list of settings."""
        return {axis: list(labels) for axis, labels in self.labels.axes.items()}

    @functools.cached_property
    def labels(self) -> Labels:
        """The swept paths and their labels, for a list of settings too."""
        listed = cast(list[list[str]] | None, self.description.sweep.get("listed"))
        named = (path for paths in listed or () for path in paths)
        paths = self.finite.dims[:-1] if listed is None else dict.fromkeys(named)
        return Labels({str(path): self.finite[path].values.tolist() for path in paths}, listed)

    def arrays(self, point: Point | None = None, *, tables: bool = False) -> dict[str, np.ndarray]:
        """One grid point's `policies`, and if asked its `tables`, without padding.

        Args:
            point: As for `experiment`.
            tables: Whether to add the tables.

        Returns:
            By name, arrays that lead with an axis of seeds.
        """
        return self.arrays_at(self.labels.find(point), tables=tables)

    def arrays_at(self, number: int, *, tables: bool = False) -> dict[str, np.ndarray]:
        """`arrays`, by the grid point's number."""
        group, index = self.group_of(number), self.labels.index(number)
        shapes = group["policies"] | (group.get("tables", {}) if tables and self.tables else {})
        kept = self.policies | self.tables
        return {name: _unpadded(kept[name][index], shape) for name, shape in shapes.items()}

    def group_of(self, number: int) -> GroupShapes:
        """The shapes of the arrays at the grid point with that number."""
        return self._groups[number]

    def policy(
        self,
        seed: int = 0,
        point: Point | None = None,
        *,
        player: str | None = None,
        given: Given | None = None,
    ) -> PyTree:
        """One run's final policy: `[S, A]` probabilities in a Markov game, or else a function.

        Args:
            seed: Which run.
            point: As for `experiment`.
            player: `"row"`, `"col"` or a team's name. By default the learner.
            given: As for `experiment`, but only what this player needs in order to act.
        """
        if seed not in (seeds := self.metrics.indexes["seed"]):
            raise ValueError(f"seed {seed!r} is not one of this sweep's {len(seeds):,}")
        number = self.labels.find(point)
        kept = {name: x[seeds.get_loc(seed)] for name, x in self.arrays_at(number).items()}
        if (name := player or str(self.description.at(number).get("player") or "row")) in kept:
            return kept[name]
        if self.jobs and not given:
            return self.jobs[number].policy(kept, player)
        build = functools.partial(
            rebuild, self.description, number, "", given or {}, to_train=False
        )
        job = build(spare=["opponent"])
        return (job if player in (None, job.team) else build()).policy(kept, player)

    def experiment(
        self, point: Point | None = None, *, part: str = "", given: Given | None = None
    ) -> PyTree:
        """The experiment at a grid point. After `load`, it is rebuilt from the settings.

        Args:
            point: A label for each swept path. In a list of settings, also its index.
            part: The path of the one part to rebuild, such as `"env"`.
            given: By path, the fields that were your own functions, modules or classes. For an
                instance of a dataclass the class will do, and it takes the stored fields.
        """
        number = self.labels.find(point)
        if self.jobs and not given:
            return setting_at(self.jobs[number], part)
        return rebuild(self.description, number, part, given or {})

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the curves, with a row for each grid point, seed and step."""
        write_csv(Path(path).expanduser(), self.metrics, list(self.grid))

    def position(self, path: str, value: object) -> int:
        """Where a label, or the value that it stands for, lies along an axis of the grid."""
        checks.check_choice("swept path", path, self.labels.axes)
        return self.labels.positions(path, value)[0]

    @functools.cached_property
    def _groups(self) -> dict[int, GroupShapes]:
        return {number: group for group in self.shapes for number in group["points"]}


def _unpadded(by_seed: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    gained = by_seed.ndim - 1 - len(shape)
    index: list[slice | int] = [slice(None), *map(slice, shape), *[0] * gained]
    return by_seed[tuple(index)]


def describe_machine(workers: Sequence[jax.Device]) -> Entries:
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
