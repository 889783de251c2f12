"""From described settings back to objects. Only this package's own classes are ever built."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import fields_of
from jaxmarl_minimax.results.description import ROOT, Description, describe, differences, join

_HOMES = (
    "training/experiment.py",
    "core/schedules.py",
    "core/networks.py",
    "interop/from_jaxmarl.py",
    "envs/**/[!_]*.py",
    "learners/**/[!_]*.py",
)


def rebuild(
    description: Description, point: int, part: str, given: Mapping[str, Any], to_train: bool = True
) -> Any:
    """The experiment at a grid point, or its `part`. `given` supplies fields by path.

    Unless it is `to_train`, the fields that a class lists as `training_only` take their defaults.
    """
    stored = description.shared | description.varied[point]
    for path in [part or ROOT, *given]:
        checks.check_choice("setting", path, stored)

    def field_at(path: str, default: Any = None) -> Any:
        if path in given:
            return given[path]
        if all(stored.get(key) == entry for key, entry in describe(default, path).items()):
            return default  # which may be code, such as an activation, that could not be stored
        return value_of(stored[path], path)

    def value_of(entry: Any, path: str) -> Any:
        match entry:
            case {"class": name} if name in _classes():
                return record_of(_classes()[name], path)
            case {"keys": keys}:
                return {key: field_at(join(path, key)) for key in keys}
            case {"values": values, "dtype": dtype, "shape": shape}:
                return np.array(values, dtype).reshape(shape)
            case {"sha256": name, "dtype": _} if name in description.arrays:
                return description.arrays[name]
            case dict():
                raise ValueError(
                    f"{path or ROOT} was {entry.get('code', entry.get('class', 'an array'))},"
                    f" which the results do not hold; pass it as given={{{path or ROOT!r}: ...}}"
                )
        return tuple(value_of(x, path) for x in entry) if isinstance(entry, list) else entry

    def record_of(cls: type, path: str) -> Any:
        for name in () if to_train else getattr(cls, "training_only", ()):
            for key in [key for key in stored if f"{key}.".startswith(f"{join(path, name)}.")]:
                del stored[key]
        fields = [x for x in fields_of(cls) if x.init and join(path, x.name) in stored]
        return cls(**{x.name: field_at(join(path, x.name), _default(x)) for x in fields})

    whole = part or ROOT
    rebuilt = given[whole] if whole in given else value_of(stored[whole], part)
    found = describe(rebuilt, part)
    if differing := [path for path in differences(found, stored) if path in found.keys() & stored]:
        in_x64 = description.sweep["precision"] == "float64"
        advice = "; it ran inside jax.enable_x64(True)" if in_x64 else ""
        raise ValueError(f"{', '.join(differing)}: not what the sweep ran with{advice}")
    return rebuilt


def _default(field: dataclasses.Field[Any]) -> Any:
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
    }
