"""Gathering finished batches into arrays over (*grid, seed)."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
import xarray
from jaxtyping import Int

from jaxmarl_minimax.results.failures import FAILED, find_failures
from jaxmarl_minimax.sweeps.grid import Grid
from jaxmarl_minimax.sweeps.group import Group, stacked_shapes
from jaxmarl_minimax.sweeps.runner import Batch, Task

Shapes = dict[str, jax.ShapeDtypeStruct]


def result_shapes(groups: Sequence[Group], seeds: int, stops: int) -> tuple[Shapes, Shapes]:
    """Of the curves and the policies, as `[point, seed, ...]`, with room for the largest group."""
    points = sum(len(group.points) for group in groups)
    return (
        stacked_shapes(_largest(x.shapes.metrics for x in groups), points, seeds, stops),
        stacked_shapes(_largest(x.shapes.policies for x in groups), points, seeds),
    )


class Collector:
    """Threads may add different batches at once."""

    def __init__(
        self,
        grid: Grid,
        groups: Sequence[Group],
        seeds: Int[np.ndarray, "N"],
        stops: Int[np.ndarray, "P"],
    ) -> None:
        self._grid, self._groups = grid, groups
        self._coords = {**grid.labels, "seed": seeds, "step": stops}
        self._curves, self._policies = jax.tree.map(
            _blank, result_shapes(groups, len(seeds), len(stops))
        )
        self._failed = np.zeros((len(grid.jobs), len(seeds), len(stops)), bool)
        self.seconds: dict[int, np.ndarray] = {}

    def add(self, task: Task, number: int, batch: Batch) -> None:
        points, seeds = task.places(number)
        places = task.group.points[points, None], seeds
        for whole, part in ((self._curves, batch.curves), (self._policies, batch.kept)):
            for name, values in part.items():
                whole[name][*places, *map(slice, values.shape[2:])] = values
        excused = getattr(task.group.job, "may_be_nan", ())
        shape = task.plan.rows, task.plan.width, len(task.stops)
        self._failed[places] = find_failures(batch.curves, batch.kept, excused, shape)
        self.seconds[number] = batch.seconds

    def metrics(self) -> xarray.Dataset:
        axes = {name: x for group in self._groups for name, x in group.job.axes.items()}
        curves = {
            name: ([*self._coords, *axes.get(name, ())], self._over_grid(values))
            for name, values in self._curves.items()
        }
        failed = list(self._coords), self._over_grid(self._failed)
        return xarray.Dataset(curves, {**self._coords, FAILED: failed})

    def policies(self) -> dict[str, np.ndarray]:
        return {name: self._over_grid(values) for name, values in self._policies.items()}

    def finite(self) -> xarray.DataArray:
        coords = {name: x for name, x in self._coords.items() if name != "step"}
        finite = ~self._over_grid(self._failed[..., -1])
        return xarray.DataArray(finite, coords, list(coords), "finite")

    def shapes(self) -> list[dict[str, Any]]:
        """Each group's grid points, and the shapes of its policies before they were padded."""
        return [
            {
                "points": group.points.tolist(),
                "policies": {name: list(x.shape) for name, x in group.shapes.policies.items()},
            }
            for group in self._groups
        ]

    def _over_grid(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self._grid.shape + values.shape[1:])


def _largest(groups: Iterable[Shapes]) -> Shapes:
    largest: Shapes = {}
    for shapes in groups:
        for name, new in shapes.items():
            old = largest.get(name, new)
            if old.ndim != new.ndim:
                raise ValueError(f"{name} has shapes {old.shape} and {new.shape} in one grid")
            shape = tuple(map(max, old.shape, new.shape))
            largest[name] = jax.ShapeDtypeStruct(shape, np.promote_types(old.dtype, new.dtype))
    return largest


def _blank(shape: jax.ShapeDtypeStruct) -> np.ndarray:
    return np.full(shape.shape, math.nan if shape.dtype.kind == "f" else 0, shape.dtype)
