"""Reusing compiled programs only while the code that they came from means the same.

`jit` knows a function by its identity, and misses a change to a global, table or file that it
reads. So the user's code is traced afresh at each call, and a program is compiled again only if
its digest is new. This package's own code reads nothing of the kind, and needs no fresh trace
unless it has been patched.
"""

import contextlib
import functools
import itertools
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping

import jax
import numpy as np
from jaxtyping import PyTree, PyTreeDef

from jaxmarl_minimax.core.digests import PACKAGE, Identity, closure_of, identify, is_own
from jaxmarl_minimax.core.pytree import fields_of, is_record

_NEVER_TRACED = tuple(f"{PACKAGE}.{name}" for name in ("sweeps", "results", "plots", "cli"))
_PLAIN = str, int, float, np.generic, np.dtype
# Every cache of `jit` is kept apart by this number. Making it empties them all, so that waits.
_version = functools.cache(jax.make_user_context)
_new_versions = itertools.count()
_versions: dict[Identity, int] = {}
_thread = threading.local()


def call_current(jitted: jax.stages.Wrapped, *args: PyTree) -> PyTree:
    """Call a function under `jit` that runs whatever code its arguments hold."""
    with current_code([args], lambda: [jitted.trace(*args)]):
        return jitted(*args)


@contextlib.contextmanager
def current_code(
    trees: Iterable[PyTree], trace: Callable[[], Iterable[jax.stages.Traced]]
) -> Iterator[None]:
    """Inside, `jit` holds no stale trace of the code in `trees`, all of which `trace` traces."""
    if getattr(_thread, "tracing", False):  # an outer call has seen to it
        yield
    elif watch_code(*trees) or _package.is_patched():
        with _version()(fresh := next(_new_versions)), _tracing():
            identity = identify(trace())
        with _version()(_versions.setdefault(identity, fresh)):
            yield
    else:
        yield
    _package.note_imports()


def watch_code(*trees: PyTree) -> bool:
    """Whether these hold the user's code. Ask early: inside `jit`, it may cost a compilation."""
    if found := not all(map(_is_own_structure, set(map(jax.tree.structure, trees)))):
        _version()
    return found


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    _thread.tracing = True
    try:
        yield
    finally:
        _thread.tracing = False


@functools.lru_cache(256)
def _is_own_structure(structure: PyTreeDef) -> bool:
    kind, constants = structure.node_data() or (tuple, None)
    plain = kind in (tuple, list, dict, type(None), jax.tree_util.Partial) or _is_own_code(kind)
    return plain and _is_own_value(constants) and all(map(_is_own_structure, structure.children()))


def _is_own_value(value: object) -> bool:
    if value is None or isinstance(value, _PLAIN):
        return True
    if isinstance(value, tuple | list | Mapping):
        plain = type(value).__module__ == "builtins" or _is_own_code(type(value))
        parts = value.items() if isinstance(value, Mapping) else value
        return plain and all(map(_is_own_value, parts))
    if is_record(value):
        fields = (getattr(value, field.name) for field in fields_of(value))
        return _is_own_code(type(value)) and all(map(_is_own_value, fields))
    if isinstance(value, types.FunctionType):
        return _is_own_code(value) and all(map(_is_own_value, closure_of(value)))
    return isinstance(value, type) and _is_own_code(value)


def _is_own_code(code: object) -> bool:
    """An adapter runs another package's code."""
    return is_own(code) and not code.__module__.startswith(f"{PACKAGE}.interop")


class _Package:
    """The members of this package's modules and classes, as they were when first seen."""

    def __init__(self) -> None:
        self._members: dict[object, tuple[Mapping[str, object], dict[str, object]]] = {}
        self._imported = 0

    def note_imports(self) -> None:
        if self._imported == len(sys.modules):
            return
        self._imported = len(sys.modules)
        for name, module in sys.modules.copy().items():
            if name.startswith(f"{PACKAGE}.") and not name.startswith(_NEVER_TRACED):
                classes = (x for x in vars(module).values() if isinstance(x, type) and is_own(x))
                for owner in (module, *classes):
                    self._members.setdefault(owner, (vars(owner), dict(vars(owner))))

    def is_patched(self) -> bool:
        self.note_imports()
        return any(self._differ(*pair) for pair in list(self._members.values()))

    @staticmethod
    def _differ(now: Mapping[str, object], then: dict[str, object]) -> bool:
        with contextlib.suppress(ValueError, TypeError):  # one array has replaced another
            if now == then:
                return False
        changed = (x for x in {*now, *then} if now.get(x) is not then.get(x))
        # Python itself adds a package's modules, and notes such as `__slotnames__`.
        if any(
            x in then or not (x[:2] == "__" or isinstance(now[x], types.ModuleType))
            for x in changed
        ):
            return True
        then.update(now)
        return False


_package = _Package()
