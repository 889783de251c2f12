"""An experiment's settings, addressed by paths such as `learner.exploration`."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from jax import Array

from jaxmarl_minimax import checks

Settings = TypeVar("Settings")

_LONGEST_LISTED = 64


def describe(settings: Any, path: str = "") -> dict[str, Any]:
    """Map each field's path to a value that JSON can hold."""
    if dataclasses.is_dataclass(settings):
        fields = {
            field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)
        }
        return {path or "experiment": type(settings).__name__} | describe(fields, path)
    if isinstance(settings, dict):
        prefix = f"{path}." if path else ""
        parts = (describe(value, f"{prefix}{name}") for name, value in settings.items())
        return {key: value for part in parts for key, value in part.items()}
    array = np.asarray(settings)
    if array.size <= _LONGEST_LISTED:
        return {path: array.tolist()}
    digest = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    return {path: f"{array.dtype}{list(array.shape)} sha256:{digest[:16]}"}


def change(settings: Settings, path: str, value: Any) -> Settings:
    """A copy of `settings` with one number or schedule replaced, and checked as a new one is."""
    checks.check_choice("setting", path, _changeable(settings))
    name, _, rest = path.partition(".")
    value = change(getattr(settings, name), rest, value) if rest else value
    return dataclasses.replace(settings, **{name: value})  # type: ignore[type-var]


def _changeable(settings: Any) -> Iterator[str]:
    """The paths of numbers and schedules, and of fields that default to None."""
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        is_number = isinstance(value, int | float | np.generic | Array) and np.ndim(value) == 0
        if field.init and (is_number or callable(value) or field.default is None):
            yield field.name
        if dataclasses.is_dataclass(value):
            yield from (f"{field.name}.{path}" for path in _changeable(value))
