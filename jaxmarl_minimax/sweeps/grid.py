"""A grid or a list of settings: its labels, and the experiment at each of its points."""

import contextlib
import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import jax
import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.results.description import as_written
from jaxmarl_minimax.results.labels import POINT, Label, Labels
from jaxmarl_minimax.results.settings import (
    Built,
    change_all,
    format_setting,
    grid_points,
    setting_at,
)

MOST_GRID_POINTS = 100_000

Axes = Mapping[str, Iterable[object]]
Listed = Iterable[Mapping[str, object]]


@dataclasses.dataclass(frozen=True)
class Grid:
    """`jobs` has one experiment for each point."""

    labels: Labels
    jobs: list[Job]

    @classmethod
    def over(cls, job: Job, grid: Axes | Listed) -> Self:
        if isinstance(grid, Mapping):
            return cls._of_axes(job, grid)
        listed = _items(grid)
        if not listed or not all(isinstance(x, Mapping) for x in listed):
            raise ValueError(
                "grid must map paths to values, as in {'restart': [0, 0.01]}, or be a list of one"
                " or more settings, as in [{'restart': 0}, {'restart': 0.01}]"
            )
        return cls._of_list(job, listed)

    @classmethod
    def _of_axes(cls, job: Job, axes: Axes) -> Self:
        labelled = {path: _labelled(path, values) for path, values in axes.items()}
        jobs = _jobs(
            job,
            grid_points({path: axis.values() for path, axis in labelled.items()}),
            math.prod(map(len, labelled.values())),
        )
        return cls(Labels({path: list(axis) for path, axis in labelled.items()}), jobs)

    @classmethod
    def _of_list(cls, job: Job, listed: Sequence[Mapping[str, object]]) -> Self:
        points = [{path: _as_plain(x) for path, x in point.items()} for point in listed]
        jobs = _jobs(job, points, len(points))
        paths = dict.fromkeys(path for point in points for path in point)
        if POINT in paths:
            raise ValueError(f"{POINT} cannot be in a list of settings: the results use that name")
        labels = {
            path: _labels([_value_at(path, *pair) for pair in zip(points, jobs, strict=True)])
            for path in paths
        }
        return cls(Labels(labels, [list(point) for point in points]), jobs)


def _jobs(job: Job, points: Iterable[Mapping[str, object]], count: int) -> list[Job]:
    checks.check_count("the number of grid points", count, most=MOST_GRID_POINTS)
    built: Built = {}
    return [change_all(job, point, built) for point in points]


def _value_at(path: str, point: Mapping[str, object], job: Job) -> object:
    """A path that a point does not name has the experiment's own value, if it has one."""
    if path in point:
        return point[path]
    with contextlib.suppress(ValueError):
        return _as_plain(setting_at(job, path))
    return "absent"


def _labelled(path: str, axis: Iterable[object]) -> dict[Label, object]:
    """An axis's values by label."""
    if not (items := list(map(_as_plain, _items(axis)))):
        raise ValueError(f"the grid's {path} must be a list of one or more values, not {axis!r}")
    label, uses = Counter(labels := _labels(items)).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"the grid's {path} has {label} more than once")
    return dict(zip(labels, axis.values() if isinstance(axis, Mapping) else items, strict=True))


def _labels(items: list) -> list[Label]:
    """All numbers, all booleans, or else all text. Only equal values have equal labels."""
    kinds = set(map(type, items))
    exact = kinds <= {int, float} and all(isinstance(x, float) or abs(x) < 2**31 for x in items)
    if exact or kinds == {bool}:
        return items
    texts, firsts = list(map(format_setting, items)), []
    distinct: dict[str, list[int]] = {}
    for i, (item, text) in enumerate(zip(items, texts, strict=True)):
        earlier = distinct.setdefault(text, [])
        firsts.append(first := next((j for j in earlier if _equal(items[j], item)), i))
        earlier += [i] * (first == i)
    pairs = zip(texts, firsts, strict=True)
    return [text if len(distinct[text]) == 1 else f"{text} #{i}" for text, i in pairs]


def _equal(first: object, second: object) -> bool:
    if first is second:
        return True
    leaves = jax.tree.leaves(first), jax.tree.leaves(second)
    return len({*map(jax.tree.structure, (first, second))}) == 1 and all(
        map(np.array_equal, *leaves)
    )


def _items(values: object) -> list:
    """Up to one too many, since they may be endless. Whatever is not a list has none."""
    if not isinstance(values, Iterable) or isinstance(values, str | set) or _is_scalar(values):
        return []
    return list(itertools.islice(values, MOST_GRID_POINTS + 1))


def _as_plain(value: object) -> object:
    return as_written(np.asarray(value)) if _is_scalar(value) else value


def _is_scalar(value: object) -> bool:
    """Whether it is a NumPy or JAX number."""
    return getattr(value, "shape", None) == ()
