"""The names, shapes and axes of a sweep's results, which are known before anything is trained."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmarl_minimax.results.failures import FAILED
from jaxmarl_minimax.results.labels import Labels
from jaxmarl_minimax.results.result import GroupShapes
from jaxmarl_minimax.sweeps.group import Group, Shapes, stacked_shapes


class ResultShapes(NamedTuple):
    """Each as `[point, seed, ...]`, with room for the largest group."""

    curves: Shapes
    policies: Shapes
    tables: Shapes


class Layout:
    """Making one refuses names that clash.

    Attributes:
        axes: For each metric, the names of its own axes.
        may_be_nan: For each group, the metrics whose NaN is no failure.
    """

    def __init__(self, labels: Labels, groups: Sequence[Group], evaluations: int) -> None:
        self.labels, self._groups = labels, groups
        metrics = {
            name: _as_curve(name, x)
            for name, x in _largest(x.shapes.metrics for x in groups).items()
        }
        self._one_run = ResultShapes(
            stacked_shapes(metrics, evaluations),
            _largest(x.shapes.policies for x in groups),
            _largest((x.shapes.tables for x in groups), any_rank=True),
        )
        named = {name: axes for group in groups for name, axes in group.job.axes.items()}
        self.axes = {name: _axes(name, x.ndim, named.get(name, ())) for name, x in metrics.items()}
        self.may_be_nan = {group: group.job.may_be_nan for group in groups}
        self._check_names(metrics)

    def shapes(self, seeds: int, *, tables: bool) -> ResultShapes:
        kept = self._one_run if tables else self._one_run._replace(tables={})
        return stacked_shapes(kept, self.labels.size, seeds)

    def unpadded(self) -> list[GroupShapes]:
        def listed(shapes: Shapes) -> dict[str, list[int]]:
            return {name: list(x.shape) for name, x in shapes.items()}

        return [
            GroupShapes(
                points=x.points.tolist(),
                policies=listed(x.shapes.policies),
                tables=listed(x.shapes.tables),
            )
            for x in self._groups
        ]

    def _check_names(self, metrics: Shapes) -> None:
        lengths: dict[str, int] = {}
        for name, axes in self.axes.items():
            for axis, length in zip(axes, metrics[name].shape, strict=True):
                if lengths.setdefault(axis, length) != length:
                    raise ValueError(
                        f"the axis {axis} of {name} has another length in another metric"
                    )
        swept = {*self.labels.paths}
        reserved = {"seed", "step", "finite", FAILED, *lengths, *(self.labels.axes.keys() - swept)}
        if taken := reserved & set(metrics):
            raise ValueError(f"a metric cannot be called {taken.pop()}: the results use that name")
        if taken := {*reserved, *metrics} & swept:
            raise ValueError(f"{taken.pop()} cannot be swept: the results use that name")


def _axes(name: str, count: int, named: tuple[str, ...]) -> tuple[str, ...]:
    return named if len(named) == count else tuple(f"{name}_axis_{i}" for i in range(count))


def _as_curve(name: str, metric: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    """Floats narrower than 32 bits are widened, since xarray and SciPy cannot work with them."""
    if not metric.size:
        raise ValueError(f"the metric {name} has no entries: its shape is {metric.shape}")
    narrow = jnp.issubdtype(metric.dtype, jnp.floating) and metric.dtype.itemsize < 4
    return jax.ShapeDtypeStruct(metric.shape, np.float32 if narrow else metric.dtype)


def _largest(groups: Iterable[Shapes], *, any_rank: bool = False) -> Shapes:
    """Two learners' tables may share a name and differ in rank. The lower gains last axes."""
    largest: Shapes = {}
    for shapes in groups:
        for name, new in shapes.items():
            if not isinstance(new, jax.ShapeDtypeStruct) or jnp.issubdtype(
                new.dtype, jax.dtypes.extended
            ):
                raise ValueError(f"{name} must be one array of numbers")
            old = largest.get(name, new)
            if old.ndim != new.ndim and not any_rank:
                raise ValueError(f"{name} has shapes {old.shape} and {new.shape} in one grid")
            shape = tuple(map(max, itertools.zip_longest(old.shape, new.shape, fillvalue=1)))
            largest[name] = jax.ShapeDtypeStruct(shape, np.promote_types(old.dtype, new.dtype))
    return largest
