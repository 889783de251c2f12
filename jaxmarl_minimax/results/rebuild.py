"""From described settings back to objects. Only this package's own classes are ever built."""

import dataclasses
import functools
import importlib
from collections.abc import Collection, Mapping
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import fields_of
from jaxmarl_minimax.results.description import (
    ROOT,
    Description,
    Entry,
    describe,
    differences,
    join,
)

_HOMES = (
    "training/experiment.py",
    "interop/from_jaxmarl.py",
    "core/[!_]*.py",
    "envs/**/[!_]*.py",
    "learners/**/[!_]*.py",
)


def rebuild(
    description: Description,
    point: int,
    part: str,
    given: Mapping[str, object],
    *,
    to_train: bool = True,
    spare: Collection[str] = (),
) -> PyTree:
    """The experiment at a grid point, or its `part`. `given` supplies fields by path.

    A class says what it needs with two attributes. Unless it is rebuilt `to_train`, the fields in
    its `training_only` take their defaults. `before_added` pairs each field that it has gained with
    the value that makes it behave as it did without. The `spare` paths take their defaults if
    they cannot be rebuilt.
    """
    builder, whole = _Builder(description, point, given, to_train, spare), part or ROOT
    checks.check_choice("setting", whole, builder.stored)
    rebuilt = builder.given(whole) if whole in given else builder.value(builder.stored[whole], part)
    found, stored = describe(rebuilt, part), builder.stored
    for path in given:
        checks.check_choice("setting", path, description.at(point) | found)
    if differing := [path for path in differences(found, stored) if path in found.keys() & stored]:
        in_x64 = description.sweep["precision"] == "float64"
        advice = "; it ran inside jax.enable_x64(True)" if in_x64 else ""
        raise ValueError(f"{', '.join(differing)}: not what the sweep ran with{advice}")
    return rebuilt


class NotHeld(ValueError):
    """The setting at `path` was code, called `name`."""

    def __init__(self, path: str, name: str) -> None:
        super().__init__(
            f"{path} was {name}, which the results do not hold; pass it as given={{{path!r}: ...}}"
        )
        self.path, self.name = path, name


class _Builder:
    """`stored` loses the settings that are left to their defaults."""

    def __init__(
        self,
        description: Description,
        point: int,
        given: Mapping[str, object],
        to_train: bool,
        spare: Collection[str],
    ) -> None:
        self.stored, self._arrays = description.at(point), description.arrays
        self._given, self._to_train, self._spare = given, to_train, spare

    def value(self, entry: Entry, path: str) -> object:
        match entry:
            case {"class": name} if name in _classes():
                return self._record(_classes()[name], path)
            case {"keys": keys}:
                return {key: self._field(join(path, key)) for key in keys}
            case {"values": values, "dtype": dtype, "shape": list(shape)}:
                return np.array(values, jnp.dtype(dtype)).reshape(shape)
            case {"sha256": name, "dtype": _} if name in self._arrays:
                return self._arrays[name]
            case dict():
                raise NotHeld(path or ROOT, entry.get("code", entry.get("class", "an array")))
        return tuple(self.value(x, path) for x in entry) if isinstance(entry, list) else entry

    def given(self, path: str) -> object:
        """A dataclass that is given in place of an instance takes the stored fields."""
        value = self._given[path]
        if isinstance(value, type) and dataclasses.is_dataclass(value):
            stored = [join(path, field.name) in self.stored for field in fields_of(value)]
            if any(stored) or not stored:
                return self._record(value, path)
        return value

    def _field(self, path: str, default: object = None) -> object:
        if path in self._given:
            return self.given(path)
        expected = describe(default, path)
        if not differences(expected, {key: self.stored.get(key, "absent") for key in expected}):
            return default  # which may be code, such as an activation, that could not be stored
        return self.value(self.stored[path], path)

    def _record(self, cls: type, path: str) -> object:
        fields = {field.name: field for field in fields_of(cls)}
        self._check_none_lost(cls, path, fields)
        unneeded = () if self._to_train else getattr(cls, "training_only", ())
        arguments: dict[str, object] = {}
        for name in (name for name, field in fields.items() if field.init):
            own = join(path, name)
            if name in unneeded:
                self._forget(own)
            elif own not in self.stored and own not in self._given:
                arguments[name] = _before_added(cls, name, own)
            else:
                try:
                    arguments[name] = self._field(own, _default(fields[name]))
                except NotHeld:
                    if own not in self._spare:
                        raise
                    self._forget(own)
        return cls(**arguments)

    def _check_none_lost(self, cls: type, path: str, fields: Collection[str]) -> None:
        prefix = join(path, "")
        names = {x.removeprefix(prefix).split(".")[0] for x in self.stored if x.startswith(prefix)}
        if lost := sorted(names - {*fields, ROOT, "recipe"}):
            raise ValueError(
                f"the sweep ran with {join(path, lost[0])}, which this version's {cls.__name__}"
                " does not have; rebuild it with the version that result.machine names"
            )

    def _forget(self, path: str) -> None:
        self.stored = {k: x for k, x in self.stored.items() if not f"{k}.".startswith(f"{path}.")}


def _before_added(cls: type, name: str, path: str) -> object:
    for base in cls.__mro__:
        if name in (values := dict(vars(base).get("before_added", ()))):
            return values[name]
    raise ValueError(
        f"the sweep ran before {cls.__name__} had {name}, so its value is not known; pass the one"
        f" that behaves as it did then as given={{{path!r}: ...}}"
    )


def _default(field: dataclasses.Field) -> object:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default


@functools.cache
def _classes() -> dict[str, type]:
    """The dataclasses of environments, learners and experiments, by name."""
    package = Path(__file__).parents[1]
    files = (file for pattern in _HOMES for file in package.glob(pattern))
    names = (".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files)
    return {
        cls.__name__: cls
        for module in map(importlib.import_module, names)
        for cls in vars(module).values()
        if isinstance(cls, type)
        and dataclasses.is_dataclass(cls)
        and cls.__module__ == module.__name__
        and not cls.__name__.startswith("_")
    }
