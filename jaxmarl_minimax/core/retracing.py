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
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

import jax
import numpy as np
from jax.stages import Traced, Wrapped
from jaxtyping import PyTree, PyTreeDef

from jaxmarl_minimax.core.digests import PACKAGE, Identity, closure_of, identify, is_own
from jaxmarl_minimax.core.pytree import fields_of, is_record

_NEVER_TRACED = tuple(f"{PACKAGE}.{name}" for name in ("sweeps", "results", "plots", "cli"))
_PLAIN = str, int, float, np.generic, np.dtype, jax.ShapeDtypeStruct
_DISCARDS_PER_EVICTION = 16  # each holds a few megabytes until then


class _Version:
    """JAX keeps the traces made under different versions apart."""

    discarded = False


_version = functools.cache(jax.make_user_context)  # making it empties `jit`'s caches, so it waits
_versions: dict[Hashable, tuple[_Version, Identity]] = {}
_discards = itertools.count(1)
_thread = threading.local()


def call_current(jitted: Wrapped, *args: PyTree, **static: Hashable) -> PyTree:
    """Call a function under `jit` that runs whatever code its arguments hold."""
    with current_code([args], lambda: [trace_afresh(jitted, *args, **static)]):
        return jitted(*args, **static)


def trace_afresh(function: Callable[..., PyTree], *args: PyTree, **static: Hashable) -> Traced:
    """A trace that no cache keeps, even if the function is under `jit`."""
    plain = getattr(function, "__wrapped__", function)
    return jax.jit(lambda *args: plain(*args, **static)).trace(*args)


@contextlib.contextmanager
def current_code(trees: Iterable[PyTree], trace: Callable[[], Iterable[Traced]]) -> Iterator[None]:
    """Inside, `jit` holds no stale trace of the code in `trees`, all of which `trace` traces."""
    outermost = not getattr(_thread, "tracing", False)
    if outermost and (watch_code(*trees) or _package.is_patched()):
        with _version()(fresh := _Version()), _tracing():
            identity = identify(trace())
        key = identity.digest, identity.held
        if key not in _versions or _versions[key][1].was_edited:  # its traces hold those arrays
            _versions[key] = fresh, identity
        if (version := _versions[key][0]) is not fresh:
            _discard(fresh)
        with _version()(version):
            yield
    else:
        yield
    _package.note_imports()


def watch_code(*trees: PyTree) -> bool:
    """Whether these hold the user's code. Ask early: inside `jit`, it may cost a compilation."""
    if found := not all(map(_is_own_structure, set(map(jax.tree.structure, trees)))):
        _version()
    return found


def _discard(version: _Version) -> None:
    """JAX's cache of traces has no bound, and its public way to empty it also drops executables.

    So this evicts the inner functions that were traced, which compiled programs no longer need.
    """
    version.discarded = True
    if next(_discards) % _DISCARDS_PER_EVICTION == 0:
        with contextlib.suppress(ImportError, AttributeError, TypeError, ValueError):
            from jax._src.interpreters.partial_eval import trace_to_jaxpr

            for function in {
                function()
                for function, context, *_ in trace_to_jaxpr.cache_keys()
                if any(isinstance(x, _Version) and x.discarded for x in context)
            } - {None}:
                trace_to_jaxpr.evict_weakref(function)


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
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _is_own_structure(value)
    if isinstance(value, tuple | list | frozenset | Mapping):
        plain = type(value).__module__ == "builtins" or _is_own_code(type(value))
        parts = value.items() if isinstance(value, Mapping) else value
        return plain and all(map(_is_own_value, parts))
    if is_record(value):
        fields = (getattr(value, field.name) for field in fields_of(value))
        return _is_own_code(type(value)) and all(map(_is_own_value, fields))
    if isinstance(value, types.FunctionType):
        own = _is_own_code(value) and not hasattr(value, "__wrapped__")  # which borrows a module
        return own and all(map(_is_own_value, closure_of(value)))
    return isinstance(value, type) and _is_own_code(value)


def _is_own_code(code: object) -> bool:
    """An adapter runs another package's code."""
    return is_own(code) and not code.__module__.startswith(f"{PACKAGE}.interop")


class _Package:
    """The members of this package's modules and classes, as they are and as they were first."""

    def __init__(self) -> None:
        self._now: dict[object, Mapping[str, object]] = {}
        self._then: dict[object, dict[str, object]] = {}
        self._imported = 0

    def note_imports(self) -> None:
        if self._imported == len(sys.modules):
            return
        self._imported = len(sys.modules)
        for name, module in sys.modules.copy().items():
            if name.startswith(f"{PACKAGE}.") and not name.startswith(_NEVER_TRACED):
                classes = (x for x in vars(module).values() if isinstance(x, type) and is_own(x))
                for owner in (module, *classes):
                    self._then.setdefault(owner, dict(vars(owner)))
                    self._now.setdefault(owner, vars(owner))

    def is_patched(self) -> bool:
        self.note_imports()
        with contextlib.suppress(ValueError, TypeError):  # one array has replaced another
            if self._now == self._then:
                return False
        return any(self._differ(now, self._then[owner]) for owner, now in self._now.copy().items())

    @staticmethod
    def _differ(now: Mapping[str, object], then: dict[str, object]) -> bool:
        for name in (x for x in {*now, *then} if now.get(x) is not then.get(x)):
            # Python itself adds a package's modules, and notes such as `__slotnames__`.
            if name in then or not (name[:2] == "__" or isinstance(now[name], types.ModuleType)):
                return True
        then.update(now)
        return False


_package = _Package()
