"""Digests that are the same in every process, for arrays and for code."""

import dis
import functools
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Iterator, Mapping, Set
from typing import Any

import jax
import numpy as np

from jaxmarl_minimax.sweeps.settings import fields_of, is_record

# Their functions are known by name and closure, so that an upgrade does not change a setting.
_LIBRARIES = {"jaxmarl_minimax", "jax", "jaxlib", "flax", "optax", "chex", "numpy", "scipy"}
_LIBRARIES |= sys.stdlib_module_names
_EMPTY_CELL = types.CellType()


def digest(array: Any) -> str:
    """Of an array's type, shape and contents."""
    array = np.asarray(array)
    hashed = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    hashed.update(array.tobytes())
    return hashed.hexdigest()[:16]


def fingerprint(value: Any) -> str:
    """Of anything. For a function: its code, defaults, closure and the globals that it uses."""
    seen: dict[int, tuple[Any, str]] = {}  # each value is held, to keep its id

    def visit(value: Any) -> str:
        if id(value) not in seen:
            seen[id(value)] = value, "itself"
            text, parts = _contents(value)
            prints = sorted(map(visit, parts)) if isinstance(value, Set) else [*map(visit, parts)]
            seen[id(value)] = value, hashlib.sha256(repr((text, prints)).encode()).hexdigest()[:16]
        return seen[id(value)][1]

    return visit(value)


def _contents(value: Any) -> tuple[str, Any]:
    """What `value` is in itself, and the other values that it is made of."""
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return "key", [jax.random.key_data(value)]
    if isinstance(value, np.ndarray | jax.Array):
        return digest(value), ()
    if isinstance(value, Mapping):
        return "mapping", value.items()
    if isinstance(value, tuple | list | Set):
        return type(value).__name__, value
    if isinstance(value, types.ModuleType):
        return value.__name__, ()
    if isinstance(value, types.CodeType):
        return value.co_code.hex(), [value.co_consts, value.co_names]
    if isinstance(value, types.FunctionType):
        return value.__qualname__, _function_parts(value)
    if isinstance(value, types.MethodType):
        return "method", [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return "partial", [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return "property", [value.fget]
    if isinstance(value, type):
        return value.__qualname__, _class_parts(value)
    if is_record(value):
        return "record", [type(value), *(getattr(value, x.name, None) for x in fields_of(value))]
    if hasattr(value, "__wrapped__"):  # by `jit`, `custom_jvp` and the like
        return "wrapped", [value.__wrapped__]
    if not _is_library(type(value).__module__) and hasattr(value, "__dict__"):
        return "object", [type(value), vars(value)]
    return repr(value) if isinstance(value, str) else re.sub(r" at 0x\w+", "", repr(value)), ()


def _function_parts(function: types.FunctionType) -> Iterator[Any]:
    yield function.__defaults__, function.__kwdefaults__
    yield [cell.cell_contents for cell in function.__closure__ or () if cell != _EMPTY_CELL]
    is_own = not _is_library(function.__globals__.get("__name__", ""))
    if is_own or function.__name__ == "<lambda>":
        yield function.__code__
    # An installed package's globals lead to all the rest of it, caches included.
    if is_own and "-packages" not in function.__code__.co_filename:
        scope = function.__globals__
        yield {name: scope[name] for name in _global_names(function.__code__) if name in scope}


def _class_parts(cls: type) -> Iterator[Any]:
    for base in cls.__mro__:
        if not _is_library(base.__module__):
            for name, member in sorted(vars(base).items()):
                if name == "__call__" or not name.startswith(("__", "_abc_")):
                    yield name, inspect.unwrap(member) if inspect.isfunction(member) else member


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_library(module: str) -> bool:
    return module != "__main__" and module.partition(".")[0] in _LIBRARIES
