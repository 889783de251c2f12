"""A grid of settings: its labels, and the experiment at each of its points."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.fingerprint import fingerprint
from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.results.description import as_written
from jaxmarl_minimax.results.settings import change_all, format_setting, grid_points

MOST_POINTS = 100_000

Axes = Mapping[str, Iterable[Any] | Mapping[Any, Any]]


@dataclasses.dataclass(frozen=True)
class Grid:
    """`jobs` has one experiment for each point, with the last path changing fastest."""

    labels: dict[str, list[Any]]
    jobs: list[Job]

    @classmethod
    def over(cls, job: Job, axes: Axes) -> Self:
        if not isinstance(axes, Mapping):
            raise ValueError("grid must map paths to values, as in {'restart': [0, 0.01]}")
        labelled = {path: _labelled(path, values) for path, values in axes.items()}
        size = math.prod(map(len, labelled.values()))
        checks.check_count("the number of grid points", size, most=MOST_POINTS)
        built: dict[Any, Any] = {}
        values = {path: axis.values() for path, axis in labelled.items()}
        jobs = [change_all(job, point, built) for point in grid_points(values)]
        return cls({path: list(axis) for path, axis in labelled.items()}, jobs)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.values()))


def _labelled(path: str, axis: Any) -> dict[Any, Any]:
    """An axis's values by label: all numbers, all booleans, or else all text."""
    listed = isinstance(axis, Iterable) and not isinstance(axis, str | set)
    items = list(itertools.islice(axis, MOST_POINTS + 1)) if listed and not _is_scalar(axis) else []
    if not items:
        raise ValueError(f"the grid's {path} must be a list of one or more values, not {axis!r}")
    items = [as_written(x) if _is_scalar(x) else x for x in items]
    kinds = set(map(type, items))
    exact = kinds <= {int, float} and all(isinstance(x, float) or abs(x) < 2**31 for x in items)
    labels = items if exact or kinds == {bool} else [format_setting(item) for item in items]

    uses = Counter(labels)
    alike = [x for x, label in zip(items, labels, strict=True) if uses[label] > 1]
    if alike and (labels is items or len(set(map(fingerprint, alike))) < len(alike)):
        raise ValueError(f"the grid's {path} has {uses.most_common(1)[0][0]} more than once")
    labels = [x if uses[x] == 1 else f"{x} #{i}" for i, x in enumerate(labels)]
    return dict(zip(labels, axis.values() if isinstance(axis, Mapping) else items, strict=True))


def _is_scalar(value: Any) -> bool:
    """Whether it is a NumPy or JAX number."""
    return getattr(value, "shape", None) == ()
