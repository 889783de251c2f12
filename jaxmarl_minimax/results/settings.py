"""An experiment's settings, addressed by paths such as `learner.exploration`."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.fingerprint import fingerprint
from jaxmarl_minimax.core.pytree import assign, fields_of, is_record, recipe_of
from jaxmarl_minimax.core.schedules import SCHEDULES

Settings = TypeVar("Settings")


def change(settings: Settings, path: str, value: Any) -> Settings:
    """A copy of `settings` with one field replaced, and checked as a new one is."""
    return change_all(settings, {path: value})


def change_all(
    settings: Settings, changes: Mapping[str, Any], built: dict[Any, Any] | None = None
) -> Settings:
    """Replace several fields: a whole before its parts, and the parts of one whole together.

    Calls that share `built` do not build the same game twice.
    """
    wholes: dict[tuple[str, ...], dict[str, Any]] = {}
    for path, value in changes.items():
        *whole, name = str(path).split(".")
        wholes.setdefault(tuple(whole), {})[name] = value
    for names, parts in sorted(wholes.items(), key=lambda item: len(item[0])):
        known = list(_paths(settings))
        for name in parts:
            checks.check_choice("setting", ".".join([*names, name]), known)
        settings = _replace(settings, names, parts, {} if built is None else built)
    return settings


def grid_points(axes: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    """Every combination, with the last path changing fastest. With no axes there is one."""
    return (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))


def format_setting(value: Any) -> str:
    """A short text for a setting: what `--set` would take, where it can."""
    for name, schedule in SCHEDULES.items():
        if isinstance(value, schedule):
            return f"{name}({','.join(map(format_setting, vars(value).values()))})"
    if recipe := recipe_of(value):
        return str(recipe.name)
    if is_record(value):
        texts = {x: format_setting(getattr(value, x.name)) for x in fields_of(value) if x.init}
        unsaid = {x: ("array", "auto", format_setting(x.default)) for x in texts}
        changed = [f"{x.name}={text}" for x, text in texts.items() if text not in unsaid[x]]
        return type(value).__name__ + (f"({','.join(changed)})" if changed else "")
    if type(value) in (tuple, list):
        return f"({','.join(map(format_setting, value))})"
    if value is None or isinstance(value, bool | np.bool):
        return "auto" if value is None else str(value).lower()
    if isinstance(value, str | int | float) or getattr(value, "shape", None) == ():
        return str(value)
    return getattr(value, "__name__", "array" if hasattr(value, "shape") else type(value).__name__)


def _options(record: Any) -> dict[str, Any]:
    """What a catalogue game was built from."""
    recipe = recipe_of(record)
    return {} if recipe is None else {"horizon": None} | recipe.options


def _paths(record: Any) -> Iterator[str]:
    yield from _options(record)
    for field in fields_of(record):
        if field.init and field.name not in _options(record):
            yield field.name
            if is_record(value := getattr(record, field.name)):
                yield from (f"{field.name}.{path}" for path in _paths(value))


def _replace(
    record: Any, names: tuple[str, ...], parts: dict[str, Any], built: dict[Any, Any]
) -> Any:
    if names:
        parts = {names[0]: _replace(getattr(record, names[0]), names[1:], parts, built)}
    if options := {name: value for name, value in parts.items() if name in _options(record)}:
        key = id(record), *((name, id(value)) for name, value in options.items())
        if key not in built:
            built[key] = record, _build_again(record, options)  # `record` is held to keep its id
        record = built[key][1]
    fields = {name: value for name, value in parts.items() if name not in options}
    if not fields:
        return record
    if not type(record).__module__.startswith("jaxmarl_minimax."):  # ours are slow to build twice
        _check_copyable(record, fields)
    return dataclasses.replace(record, **fields)


def _check_copyable(record: Any, changes: Mapping[str, Any]) -> None:
    """`dataclasses.replace` calls the constructor again, which has to give back the other fields.

    It may not where `__post_init__` rescales a field, or fills one in from an `InitVar`.
    """
    copy = dataclasses.replace(record)
    for name in (x.name for x in fields_of(record) if x.name not in changes):
        old, new = getattr(record, name), getattr(copy, name)
        if old is not new and fingerprint(old) != fingerprint(new):
            raise ValueError(
                f"{', '.join(changes)} cannot be changed alone: a {type(record).__name__} built"
                f" again from its own fields has another {name}. Sweep whole instances instead"
            )


def _build_again(old: Any, options: dict[str, Any]) -> Any:
    """Follow the recipe with other options. Tables that come out the same are not kept twice."""
    new = old.recipe.build(**options)
    for name, table in list(vars(new).items()):
        kept = getattr(old, name, None)
        if isinstance(table, jax.Array) and np.array_equal(table, kept):  # type: ignore[arg-type]
            assign(new, **{name: kept})
    return new
