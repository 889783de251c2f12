"""Digests that are the same in every process, for arrays and for code.

Result folders store them. A change to what they cover is a change of format.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import jax
import numpy as np

from jaxmarl_minimax.core.pytree import fields_of, is_record

# Their functions are known by name and closure, so that an upgrade does not change a setting.
_LIBRARIES = {"jaxmarl_minimax", "jax", "jaxlib", "flax", "optax", "chex", "numpy", "scipy"}
_LIBRARIES |= sys.stdlib_module_names
_EMPTY_CELL = types.CellType()
_WRAPPED = "__wrapped__", "jvp", "fwd", "bwd"  # by `jit`, `custom_jvp` and the like
# Making one resets `jit`'s caches, so it waits until there is code to watch.
_code_version = functools.cache(jax.make_user_context)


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


def with_current_code(*trees: Any) -> contextlib.AbstractContextManager[Any]:
    """Inside, `jit` reuses a trace only while the user's code in these pytrees means the same.

    JAX knows a class or function by its identity, and would miss an edit to a global that it reads.
    """
    code = watch_code(*trees)
    return _code_version()(fingerprint(code)) if code else contextlib.nullcontext()


def watch_code(*trees: Any) -> list[Any]:
    """The user's code in these pytrees. Call it early: inside `jit`, it may cost a compilation."""
    structures = dict.fromkeys(map(jax.tree.structure, trees))
    if code := [part for structure in structures for part in _static_code(structure)]:
        _code_version()
    return code


def _static_code(structure: Any) -> Iterator[Any]:
    kind, constants = structure.node_data() or (object, None)
    if not _is_library(kind.__module__):
        yield kind
    yield from (x for x in jax.tree.leaves(constants) if not isinstance(x, str | int | float))
    for child in structure.children():
        yield from _static_code(child)


def _contents(value: Any) -> tuple[str, Any]:
    """What `value` is in itself, and the other values that it is made of."""
    if isinstance(value, jax.core.Tracer):
        return f"tracer {id(value)}", ()
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return "key", [jax.random.key_data(value)]
    if isinstance(value, np.ndarray | jax.Array):
        return digest(value), ()
    if isinstance(value, Mapping):
        return "mapping", [type(value), *value.items()]
    if isinstance(value, tuple | list | Set):
        return "collection", [type(value), *value]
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
    if isinstance(value, functools.cached_property):
        return "property", [value.func]
    if isinstance(value, type):
        return value.__qualname__, _class_parts(value)
    if is_record(value):
        return "record", [type(value), *(getattr(value, x.name, None) for x in fields_of(value))]
    if hasattr(value, "__wrapped__"):
        return "wrapped", [getattr(value, name, None) for name in _WRAPPED]
    if _holds_settings(value):
        slots = inspect.getmembers_static(type(value), inspect.ismemberdescriptor)
        state = {name: getattr(value, name, None) for name, _ in slots if name[:2] != "__"}
        if state or hasattr(value, "__dict__"):
            return "object", [type(value), state | getattr(value, "__dict__", {})]
    return repr(value) if isinstance(value, str) else re.sub(r" at 0x\w+", "", repr(value)), ()


def _holds_settings(value: Any) -> bool:
    """A library's other objects are known by their `repr`: their insides may be caches or locks."""
    module = type(value).__module__
    plain = isinstance(value, types.SimpleNamespace) or module.startswith("scipy.interpolate")
    return plain or not _is_library(module)


def _function_parts(function: types.FunctionType) -> Iterator[Any]:
    code, scope = function.__code__, function.__globals__
    closure = [cell.cell_contents for cell in function.__closure__ or () if cell != _EMPTY_CELL]
    yield function.__defaults__, function.__kwdefaults__, closure
    is_own = not _is_library(scope.get("__name__", ""))
    if is_own or function.__name__ == "<lambda>":
        yield code
    if is_own and not _is_installed(code.co_filename):
        used = {name: scope[name] for name in _names(code, "LOAD_GLOBAL") if name in scope}
        attributes = list(_names(code, "LOAD_ATTR", "LOAD_METHOD"))
        yield used, list(_module_members([*used.values(), *closure], attributes, ()))


def _module_members(values: Iterable[Any], names: list[str], outer: tuple) -> Iterator[Any]:
    """What these names stand for in those of `values` that are the user's own modules."""
    for module in (x for x in values if inspect.ismodule(x) and x not in outer):
        source = vars(module).get("__file__") or ""
        if not _is_library(module.__name__) and not _is_installed(source):
            members = {name: vars(module)[name] for name in names if name in vars(module)}
            yield members
            yield from _module_members(members.values(), names, (*outer, module))


def _class_parts(cls: type) -> Iterator[Any]:
    for base in cls.__mro__:
        if not _is_library(base.__module__):
            for name, member in sorted(vars(base).items()):
                plain = inspect.unwrap(member) if inspect.isfunction(member) else member
                # Of the special methods, those that a decorator generated say nothing new.
                written_as = getattr(getattr(plain, "__code__", None), "co_qualname", "")
                by_hand = name == "__call__" or written_as.endswith(f"{base.__name__}.{name}")
                if by_hand or not name.startswith(("__", "_abc_")):
                    yield name, plain


def _names(code: types.CodeType, *operations: str) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant, *operations)


def _is_installed(source: str) -> bool:
    """An installed package's globals lead to all the rest of it, caches included."""
    return "-packages" in source


def _is_library(module: str) -> bool:
    return module != "__main__" and module.partition(".")[0] in _LIBRARIES
