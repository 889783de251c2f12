"""Gathering finished batches into arrays over (*grid, seed)."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import xarray
from jaxtyping import Int, PyTree

from jaxmarl_minimax.results.failures import FAILED, find_failures
from jaxmarl_minimax.sweeps.layout import Layout
from jaxmarl_minimax.sweeps.runner import Batch, Task


class Collector:
    """Threads may add different batches at once."""

    def __init__(
        self,
        layout: Layout,
        seeds: Int[np.ndarray, "N"],
        eval_steps: Int[np.ndarray, "P"],
        *,
        tables: bool,
    ) -> None:
        self._layout, self._labels = layout, layout.labels
        self._seeds, self._steps = seeds, eval_steps
        shapes = layout.shapes(len(seeds), tables=tables)
        self._curves, self._policies, self._tables = jax.tree.map(_blank, tuple(shapes))
        self._failed = np.zeros((layout.labels.size, len(seeds), len(eval_steps)), bool)
        self.seconds: dict[int, np.ndarray] = {}

    def add(self, task: Task, number: int, batch: Batch) -> None:
        points, seeds = task.places(number)
        places, (policies, tables) = (task.group.points[points, None], seeds), batch.kept
        wholes = self._curves, self._policies, self._tables
        for whole, part in zip(wholes, (batch.curves, policies, tables), strict=True):
            for name, values in part.items():
                gained = [0] * (whole[name].ndim - values.ndim)
                whole[name][*places, *map(slice, values.shape[2:]), *gained] = values
        shape = task.plan.rows, task.plan.width, len(self._steps)
        self._failed[places] = find_failures(
            batch.curves, policies, self._layout.may_be_nan[task.group], shape
        )
        self.seconds[number] = batch.seconds

    def curves_of(self, task: Task, number: int) -> Iterator[xarray.Dataset]:
        """A copy of an added batch's curves for each of its grid points, without the repeats."""
        points, seeds = task.places(number)
        axes = self._labels.axes
        for own in np.unique(points):
            point, chosen = int(task.group.points[own]), np.unique(seeds[points == own])
            labels = {k: axes[k][i] for k, i in zip(axes, self._labels.index(point), strict=True)}
            yield self._dataset(
                {name: x[point, chosen] for name, x in self._curves.items()},
                self._failed[point, chosen],
                [],
                {**labels, **self._labels.at(point), "seed": self._seeds[chosen]},
            )

    def metrics(self) -> xarray.Dataset:
        curves, failed = self._over_grid(self._curves), self._over_grid(self._failed)
        coords = {**self._labels.coords, "seed": self._seeds}
        return self._dataset(curves, failed, list(self._labels.axes), coords)

    def policies(self) -> dict[str, np.ndarray]:
        return self._over_grid(self._policies)

    def tables(self) -> dict[str, np.ndarray]:
        return self._over_grid(self._tables)

    def finite(self) -> xarray.DataArray:
        coords = {**self._labels.coords, "seed": self._seeds}
        finite = ~self._over_grid(self._failed[..., -1])
        return xarray.DataArray(finite, coords, [*self._labels.axes, "seed"], "finite")

    def _dataset(
        self,
        curves: dict[str, np.ndarray],
        failed: np.ndarray,
        grid: list[str],
        coords: dict[str, object],
    ) -> xarray.Dataset:
        dims = [*grid, "seed", "step"]
        variables = {name: ([*dims, *self._layout.axes[name]], x) for name, x in curves.items()}
        return xarray.Dataset(variables, coords | {"step": self._steps, FAILED: (dims, failed)})

    def _over_grid(self, arrays: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.reshape(self._labels.shape + x.shape[1:]), arrays)


def _blank(shape: jax.ShapeDtypeStruct) -> np.ndarray:
    floating = jnp.issubdtype(shape.dtype, jnp.floating)
    return np.full(shape.shape, math.nan if floating else 0, shape.dtype)
