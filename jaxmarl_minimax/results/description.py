"""Settings as JSON, which tells two sweeps apart and lets an experiment be rebuilt."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np

from jaxmarl_minimax.core.fingerprint import digest, fingerprint
from jaxmarl_minimax.core.pytree import fields_of, is_record, recipe_of
from jaxmarl_minimax.results.settings import format_setting

ROOT = "experiment"
_LONGEST_LISTED = 64

Entries = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Description:
    """All that decides a sweep's results.

    Attributes:
        sweep: The arguments of `sweep`: seeds, steps and so on.
        shared: The settings that every grid point has, by path.
        varied: The others, for each grid point in turn.
        arrays: The large arrays, by the digests that stand for them in the settings.
    """

    sweep: Entries
    shared: Entries
    varied: list[Entries]
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, jobs: Sequence[Any], **arguments: Any) -> Self:
        describer = _Describer()
        points = [describer.entries(job, "") for job in jobs]
        varying = {path for point in points[1:] for path in differences(points[0], point)}
        return cls(
            describe(arguments),
            {path: entry for path, entry in points[0].items() if path not in varying},
            [{path: entry for path, entry in point.items() if path in varying} for point in points],
            describer.arrays,
        )

    def differences(self, other: Self) -> list[str]:
        """The paths of the settings that differ. Equal games are equal whatever their recipes."""
        paths = differences(self.sweep, other.sweep)
        for mine, theirs in zip(self.varied, other.varied, strict=False):
            paths += differences(
                *map(_without_recipes, (self.shared | mine, other.shared | theirs))
            )
        return list(dict.fromkeys(paths))


def describe(settings: Any, path: str = "") -> Entries:
    """Map each field's path to a value that JSON can hold, and that is the same in any process."""
    return _Describer().entries(settings, path)


def differences(first: Entries, second: Entries) -> list[str]:
    def same(a: Any, b: Any) -> bool:
        return a == b or json.dumps(a) == json.dumps(b)  # NaN is not equal to itself

    return [x for x in first | second if not same(first.get(x, "absent"), second.get(x, "absent"))]


def join(path: str, name: Any) -> str:
    return f"{path}.{name}" if path else str(name)


def _without_recipes(entries: Entries) -> Entries:
    recipes = tuple(f"{path}." for path, entry in entries.items() if entry == {"class": "Recipe"})
    return {path: x for path, x in entries.items() if not f"{path}.".startswith(recipes)}


class _Describer:
    """It digests each array and function once, however many grid points share it."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._seen: dict[int, tuple[Any, Any]] = {}

    def entries(self, value: Any, path: str) -> Entries:
        entries: Entries = {}
        if is_record(value):
            entries[path or ROOT] = self._once(type(value))
            parts = {field.name: getattr(value, field.name) for field in fields_of(value)}
            parts |= {"recipe": recipe} if (recipe := recipe_of(value)) else {}
        elif isinstance(value, dict):
            entries |= {path: {"keys": sorted(map(str, value))}} if path else {}
            parts = value
        else:
            return {path: self._once(value)}
        for name, part in parts.items():
            entries |= self.entries(part, join(path, name))
        return entries

    def _once(self, value: Any) -> Any:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._entry(value)  # `value` is held to keep its id
        return self._seen[id(value)][1]

    def _entry(self, value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray | jax.Array):
            return self._array_entry(np.asarray(value))
        if value is None or isinstance(value, int | float | str):
            return value
        if type(value) in (tuple, list):
            return [self._once(item) for item in value]
        if isinstance(value, type) and value.__module__.startswith("jaxmarl_minimax."):
            return {"class": value.__name__}
        name = value.__name__ if isinstance(value, type) else format_setting(value)
        return {"code": name, "sha256": fingerprint(value)}

    def _array_entry(self, array: np.ndarray) -> Any:
        if array.ndim == 0:
            return as_written(array)
        entry = {"dtype": str(array.dtype), "shape": list(array.shape)}
        if array.size <= _LONGEST_LISTED:
            return entry | {"values": array.ravel().tolist()}
        self.arrays[name := digest(array)] = array
        return entry | {"sha256": name}


def as_written(number: Any) -> Any:
    """A Python number. A float32 0.1 gives 0.1, and not 0.10000000149."""
    scalar = np.asarray(number)[()]
    return float(str(scalar)) if isinstance(scalar, np.floating) else scalar.item()
