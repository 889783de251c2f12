"""An experiment's settings, addressed by paths such as `learner.exploration`."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import cast

import jax
import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.digests import is_own
from jaxmarl_minimax.core.pytree import assign, fields_of, is_record, recipe_of
from jaxmarl_minimax.core.schedules import SCHEDULES
from jaxmarl_minimax.results.description import describe, differences, name_of

Built = dict[Hashable, tuple[object, object]]


def change[Settings](settings: Settings, path: str, value: object) -> Settings:
    """A copy of `settings` with one field replaced, and checked as a new one is."""
    return change_all(settings, {path: value})


def change_all[Settings](
    settings: Settings, changes: Mapping[str, object], built: Built | None = None
) -> Settings:
    """Replace several fields: a whole before its parts, and the parts of one whole together.

    Calls that share `built` do not build the same game twice.
    """
    wholes: dict[tuple[str, ...], dict[str, object]] = {}
    for path, value in changes.items():
        *whole, name = str(path).split(".")
        wholes.setdefault(tuple(whole), {})[name] = value
    for names, parts in sorted(wholes.items(), key=lambda item: len(item[0])):
        known = list(_paths(settings))
        for name in parts:
            checks.check_choice("setting", ".".join([*names, name]), known)
        settings = _replace(settings, names, parts, {} if built is None else built)
    return settings


def setting_at(settings: object, path: str) -> object:
    """The value of a setting. The empty path is the whole."""
    for name in filter(None, path.split(".")):
        parts = _parts(settings)
        checks.check_choice("setting", name, parts)
        settings = parts[name]
    return settings


def grid_points[Value](axes: Mapping[str, Iterable[Value]]) -> Iterator[dict[str, Value]]:
    """Every combination, with the last path changing fastest. With no axes there is one."""
    return (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))


def format_setting(value: object) -> str:
    """A short text for a setting: what `--set` would take, where it can."""
    for name, schedule in SCHEDULES.items():
        if type(value) is schedule:
            return f"{name}({','.join(map(format_setting, vars(value).values()))})"
    if recipe := recipe_of(value):
        return str(recipe.name)
    if is_record(value):
        texts = {x: format_setting(getattr(value, x.name)) for x in fields_of(value) if x.init}
        unsaid = {x: ("array", "auto", format_setting(x.default)) for x in texts}
        changed = [f"{x.name}={text}" for x, text in texts.items() if text not in unsaid[x]]
        return type(value).__name__ + (f"({','.join(changed)})" if changed else "")
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return f"({','.join(map(format_setting, value))})"
    if value is None or isinstance(value, bool | np.bool):
        return "auto" if value is None else str(value).lower()
    if isinstance(value, str | int | float) or getattr(value, "shape", None) == ():
        return str(value)
    return name_of(value)


def _options(record: object) -> dict[str, object]:
    """What a catalogue game was built from."""
    recipe = recipe_of(record)
    return {} if recipe is None else {"horizon": None} | recipe.options


def _parts(settings: object) -> dict[str, object]:
    """What can be changed in a record or a dictionary, by name."""
    if isinstance(settings, Mapping):
        return {key: value for key, value in settings.items() if isinstance(key, str)}
    fields = (x.name for x in fields_of(settings) if x.init) if is_record(settings) else ()
    return {name: getattr(settings, name) for name in fields} | _options(settings)


def _paths(settings: object) -> Iterator[str]:
    for name, value in _parts(settings).items():
        yield name
        if name not in _options(settings):
            yield from (f"{name}.{path}" for path in _paths(value))


def _replace[Settings](
    settings: Settings, names: tuple[str, ...], parts: dict[str, object], built: Built
) -> Settings:
    if names:
        parts = {names[0]: _replace(_parts(settings)[names[0]], names[1:], parts, built)}
    if isinstance(settings, Mapping):
        return type(settings)({**settings, **parts})  # type: ignore[call-arg]
    if options := {name: value for name, value in parts.items() if name in _options(settings)}:
        key = id(settings), *((name, id(value)) for name, value in options.items())
        if key not in built:
            built[key] = settings, _build_again(settings, options)  # it is held to keep its id
        settings = cast(Settings, built[key][1])
    fields = {name: value for name, value in parts.items() if name not in options}
    if not fields:
        return settings
    if not is_own(type(settings)):  # ours are slow to build twice
        _check_copyable(settings, fields)
    return dataclasses.replace(settings, **fields)  # type: ignore[type-var]


def _check_copyable(record: object, changes: Mapping[str, object]) -> None:
    """`dataclasses.replace` calls the constructor again, which has to give back the other fields.

    It may not where `__post_init__` rescales a field, or fills one in from an `InitVar`.
    """
    copy = dataclasses.replace(record)  # type: ignore[type-var]
    for name in (x.name for x in fields_of(record) if x.name not in changes):
        old, new = getattr(record, name), getattr(copy, name)
        if old is not new and differences(describe(old, name), describe(new, name)):
            raise ValueError(
                f"{', '.join(changes)} cannot be changed alone: a {type(record).__name__} built"
                f" again from its own fields has another {name}. Sweep whole instances instead"
            )


def _build_again(old: object, options: dict[str, object]) -> object:
    """Follow the recipe with other options. Tables that come out the same are not kept twice."""
    new = recipe_of(old).build(**options)
    for name, table in list(vars(new).items()):
        kept = getattr(old, name, None)
        if isinstance(table, jax.Array) and np.array_equal(table, kept):  # type: ignore[arg-type]
            assign(new, **{name: kept})
    return new
