"""How a grid's points are named, and how one is found."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Mapping

import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.results.settings import format_setting

POINT = "point"  # the one axis of a list of settings

Label = bool | int | float | str
Point = Mapping[str, object] | int | np.integer


@dataclasses.dataclass(frozen=True)
class Labels:
    """Points are numbered with the last axis changing fastest.

    Attributes:
        paths: Each swept path's labels: along its own axis, or in a list one for each point.
        listed: For a list of settings, the paths that each of them names.
    """

    paths: dict[str, list[Label]]
    listed: list[list[str]] | None = None

    @functools.cached_property
    def axes(self) -> dict[str, list[Label]]:
        return self.paths if self.listed is None else {POINT: list(range(len(self.listed)))}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def coords(self) -> dict[str, object]:
        """For xarray."""
        along = {} if self.listed is None else self.paths
        return {**self.axes, **{path: (POINT, labels) for path, labels in along.items()}}

    def index(self, number: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(number, self.shape)))

    def at(self, number: int) -> dict[str, Label]:
        """A point's label for each path."""
        index = self.index(number) if self.listed is None else [number] * len(self.paths)
        return {path: x[i] for (path, x), i in zip(self.paths.items(), index, strict=True)}

    def positions(self, path: str, value: object) -> list[int]:
        """Where a label, or the value that it stands for, lies among a path's labels."""
        checks.check_choice("swept path", path, self._places)
        places = self._places[path]
        key = value if isinstance(value, int | float) and value in places else format_setting(value)
        if key not in places:
            checks.check_choice(f"value of {path}", key, [x for x in places if isinstance(x, str)])
        return places[key]

    def find(self, point: Point | None) -> int:
        """A point's number."""
        if isinstance(point, numbers.Integral) and self.listed is not None:
            point = {POINT: int(point)}
        if not isinstance(point, Mapping | None):
            raise ValueError(f"point must map each swept path to its value, not be {point!r}")
        chosen = {path: self.positions(path, value) for path, value in (point or {}).items()}
        if self.listed is not None:
            return self._find_listed(chosen, self.listed)
        if missing := [path for path, x in self.axes.items() if path not in chosen and len(x) > 1]:
            raise ValueError(f"say which grid point: give a value for {', '.join(missing)}")
        index = [chosen.get(path, [0])[0] for path in self.axes]
        return int(np.ravel_multi_index((*index, 0), (*self.shape, 1)))

    def _find_listed(self, chosen: dict[str, list[int]], listed: list[list[str]]) -> int:
        """Of several points that match, the one that was listed with just these paths."""
        first, *others = sorted(chosen.values(), key=len) or [list(range(len(listed)))]
        matches = sorted(set(first).intersection(*others))
        if not matches:
            raise ValueError(
                f"no point of the list has those values of {', '.join(chosen)} at once"
            )
        matches = [x for x in matches if set(listed[x]) == set(chosen)] or matches
        if len({repr(self.at(x)) for x in matches}) > 1:
            raise ValueError(f"say which point: {len(matches):,} match, so give its index")
        return matches[0]

    @functools.cached_property
    def _places(self) -> dict[str, dict[object, list[int]]]:
        """By path, the positions of each label and of its text."""
        places: dict[str, dict[object, list[int]]] = {}
        for path, labels in (self.axes | self.paths).items():
            places[path] = {}
            for position, label in enumerate(labels):
                for key in {label, format_setting(label)}:
                    places[path].setdefault(key, []).append(position)
        return places
