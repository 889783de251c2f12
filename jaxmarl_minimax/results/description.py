"""Settings as JSON, which says how two sweeps differ and lets an experiment be rebuilt."""

import dataclasses
import functools
import json
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import ArrayLike

from jaxmarl_minimax.core.digests import closure_of, digest, digest_text, is_own
from jaxmarl_minimax.core.pytree import fields_of, is_record, recipe_of

ROOT = "experiment"
MADE_WITH = "made_with"
_LONGEST_LISTED = 64

type Entry = bool | int | float | str | list | dict | None  # any JSON
Entries = dict[str, Entry]


@dataclasses.dataclass(frozen=True)
class Description:
    """All that decides a sweep's results.

    Attributes:
        sweep: The arguments of `sweep`: seeds, steps and so on.
        shared: The settings that every grid point has, by path.
        varied: The others, for each grid point in turn.
        arrays: The large arrays, by the digests that stand for them in the settings.
        program: The digest of what ran. Only a folder needs one, and format 1 has none.
    """

    sweep: Entries
    shared: Entries
    varied: list[Entries]
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    program: str | None = None

    @classmethod
    def of(cls, jobs: Sequence[object], **arguments: object) -> Self:
        describer = _Describer()
        points = [describer.entries(job, "") for job in jobs]
        varying = {path for point in points[1:] for path in differences(points[0], point)}
        return cls(
            describe(arguments),
            {path: entry for path, entry in points[0].items() if path not in varying},
            [{path: entry for path, entry in point.items() if path in varying} for point in points],
            describer.arrays,
        )

    def at(self, point: int) -> Entries:
        return self.shared | self.varied[point]

    def differences(self, other: Self) -> list[str]:
        """The paths of the settings that differ. Equal games are equal whatever their recipes."""
        paths = differences(self.sweep, other.sweep)
        for point in range(min(len(self.varied), len(other.varied))):
            paths += differences(*(_without_recipes(x.at(point)) for x in (self, other)))
        return list(dict.fromkeys(paths))


def describe(settings: object, path: str = "") -> Entries:
    """Map each field's path to a value that JSON can hold, and that is the same in any process."""
    return _Describer().entries(settings, path)


def differences(first: Entries, second: Entries) -> list[str]:
    return [x for x in first | second if not _same(first.get(x, "absent"), second.get(x, "absent"))]


def join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def name_of(code: object) -> str:
    if isinstance(code, jax.tree_util.Partial):
        return name_of(code.func)
    if isinstance(code, types.MethodType) and code.__name__ == "__call__":
        return name_of(code.__self__)
    return getattr(code, "__name__", "array" if hasattr(code, "shape") else type(code).__name__)


def as_written(number: ArrayLike) -> bool | int | float:
    """A Python number. A float32 0.1 gives 0.1, and not 0.10000000149."""
    scalar = np.asarray(number)[()]
    return float(str(scalar)) if isinstance(scalar, np.floating) else scalar.item()


def _same(first: Entry, second: Entry) -> bool:
    if first == second:
        return True
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, dict) and isinstance(second, dict) and "code" in first:
        comparable = MADE_WITH in first and MADE_WITH in second  # format 1 gives only the name
        return not comparable and first["code"] == second.get("code")
    return json.dumps(first) == json.dumps(second)  # NaN is not equal to itself


def _without_recipes(entries: Entries) -> Entries:
    recipes = tuple(f"{path}." for path, entry in entries.items() if entry == {"class": "Recipe"})
    return {path: x for path, x in entries.items() if not f"{path}.".startswith(recipes)}


class _Describer:
    """It digests each array and function once, however many grid points share it."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._seen: dict[int, tuple[object, Entry]] = {}

    def entries(self, value: object, path: str) -> Entries:
        entries: Entries = {}
        if is_record(value):
            entries[path or ROOT] = self._once(type(value))
            parts = {field.name: getattr(value, field.name) for field in fields_of(value)}
            parts |= {"recipe": recipe} if (recipe := recipe_of(value)) else {}
        elif isinstance(value, Mapping):
            entries |= {path: {"keys": sorted(map(str, value))}} if path else {}
            parts = dict(value)
        else:
            return {path: self._once(value)}
        for name, part in parts.items():
            entries |= self.entries(part, join(path, name))
        return entries

    def _once(self, value: object) -> Entry:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._entry(value)  # `value` is held to keep its id
        return self._seen[id(value)][1]

    def _entry(self, value: object) -> Entry:
        if isinstance(value, np.generic | np.ndarray | jax.Array) and _is_numeric(value):
            return self._array_entry(np.asarray(value))
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list) or (isinstance(value, tuple) and type(value) is tuple):
            return [self._once(item) for item in value]
        if isinstance(value, type) and is_own(value):
            return {"class": value.__name__}
        return {"code": name_of(value), MADE_WITH: digest_text(_ingredients(value, set()))[:16]}

    def _array_entry(self, array: np.ndarray) -> Entry:
        if array.ndim == 0:
            return as_written(array)
        entry = {"dtype": str(array.dtype), "shape": list(array.shape)}
        if array.size <= _LONGEST_LISTED:
            return entry | {"values": array.ravel().tolist()}
        self.arrays[name := digest(array)] = array
        return entry | {"sha256": name}


def _is_numeric(array: np.generic | np.ndarray | jax.Array) -> bool:
    """Whether JSON can hold its entries."""
    return any(jax.dtypes.issubdtype(array.dtype, x) for x in (np.floating, np.integer, np.bool))


def _ingredients(code: object, seen: set[int]) -> Iterator[object]:
    """The names and numbers that an object was made with, such as an optimiser's learning rate.

    This tells `adam(0.1)` from `adam(0.2)` in messages and in `given`. It proves nothing the same.
    """
    if code is None or isinstance(code, str | int | float | np.generic):
        yield code
    elif isinstance(code, np.ndarray | jax.Array):
        yield None if code.dtype == object else digest(code)
    elif id(code) not in seen:
        seen.add(id(code))
        yield name_of(code)
        for part in _parts(code):
            yield from _ingredients(part, seen)


def _parts(code: object) -> Sequence[object]:
    """Lists, dictionaries and the insides of other objects may be logs or caches, and so change."""
    if isinstance(code, types.FunctionType):
        return closure_of(code)
    if isinstance(code, functools.partial):
        return code.func, *code.args, *code.keywords.values()
    if is_record(code):
        return [getattr(code, field.name, None) for field in fields_of(code)]
    if isinstance(code, tuple):
        return code
    return [code.__wrapped__] if hasattr(code, "__wrapped__") else ()
