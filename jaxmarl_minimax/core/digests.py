"""Digests of arrays and of traced programs, which are the same in every process.

A traced program holds all that its Python code read: globals, files, tables and other packages.
"""

import dataclasses
import enum
import functools
import hashlib
import re
import types
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jaxtyping import ArrayLike, PyTree

from jaxmarl_minimax.core.pytree import is_key

PACKAGE = "jaxmarl_minimax"
# Primitives that this package lowers itself, and the folder of the code that does so.
_LOWERED_IN = {"kernel": "kernels", "prefetch": "kernels"}
_HOST_CALLS = "pure_callback", "io_callback", "buffer_callback"
_REPORTS = "debug_callback", "debug_print"  # which return nothing, and so change no result
_LABELS = "name", "debug_info"  # parameters that only name a part of the program


class Identity(NamedTuple):
    """What a program is.

    Attributes:
        digest: Of its operations and constants.
        unseen: The names of the functions that it calls on the host, which no digest can cover.
        held: The objects that it holds on to as it runs: it is the same only while they are.
        mutable: Its NumPy constants, which their owner can still edit, with their digests.
    """

    digest: str
    unseen: tuple[str, ...]
    held: tuple[Hashable, ...]
    mutable: tuple[tuple[np.ndarray, str], ...]

    @property
    def was_edited(self) -> bool:
        return any(digest(array) != then for array, then in self.mutable)


def digest(array: ArrayLike) -> str:
    """Of an array's type, shape and contents. Result folders name their arrays by it."""
    array = np.asarray(jax.random.key_data(array) if is_key(array) else array)
    hashed = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    hashed.update(array.ravel().view(np.uint8))
    return hashed.hexdigest()[:16]


def digest_text(parts: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:32]


def identify(programs: Iterable[jax.stages.Traced]) -> Identity:
    """Of these programs, and the names that they give to their results."""
    identities = [(_identify(x.jaxpr), _output_names(x)) for x in programs]
    generator = jax.threefry_partitionable.value  # it takes effect only in lowering
    return Identity(
        digest_text([generator, *((x.digest, names) for x, names in identities)]),
        tuple(sorted({name for x, _ in identities for name in x.unseen})),
        tuple(held for x, _ in identities for held in x.held),
        tuple(pair for x, _ in identities for pair in x.mutable),
    )


def is_own(value: object) -> bool:
    """Whether a class or function was written in this package."""
    return (getattr(value, "__module__", None) or "").startswith(f"{PACKAGE}.")


def closure_of(function: types.FunctionType) -> list[object]:
    """The values that a function was made with."""
    cells = [x.cell_contents for x in function.__closure__ or () if x != types.CellType()]
    return [*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


@functools.lru_cache(16)
def _identify(program: ClosedJaxpr) -> Identity:
    reader = _Reader()
    return Identity(
        reader.text(program), tuple(reader.unseen), tuple(reader.held), tuple(reader.mutable)
    )


def _output_names(program: jax.stages.Traced) -> list[str]:
    return [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(program.out_info)]


class _Reader:
    """It writes a program as text with no addresses, variable names or source lines."""

    def __init__(self) -> None:
        self.unseen: list[str] = []
        self.held: list[Hashable] = []
        self.mutable: list[tuple[np.ndarray, str]] = []
        self._read: dict[Jaxpr | ClosedJaxpr, str] = {}

    def text(self, value: object) -> str:
        if value is None or isinstance(value, str | enum.Enum):
            return repr(value)
        if isinstance(value, Jaxpr | ClosedJaxpr):
            if value not in self._read:
                self._read[value] = digest_text(self._lines(value))
            return self._read[value]
        if isinstance(value, jax.core.Tracer):  # of a transformation that is under way
            self.held.append(object())
            return "tracer"
        if isinstance(value, int | float | complex | np.generic) or hasattr(value, "__array__"):
            text = str(value) if isinstance(value, type) else digest(value)  # type: ignore[arg-type]
            self.mutable += [(value, text)] if isinstance(value, np.ndarray) and value.ndim else []
            return text
        if isinstance(value, Mapping):
            return self.text(sorted(value.items(), key=lambda item: str(item[0])))
        if isinstance(value, Set):
            return str(sorted(map(self.text, value)))
        if hasattr(value, "tag") and hasattr(value, "key_shape"):  # a random generator
            return str(value.tag)
        if isinstance(value, tuple | list):
            return f"({','.join(map(self.text, value))})"
        if hasattr(value, "in_avals") and hasattr(value, "expand"):  # one of JAX's hi primitives
            return self._expansion(value)
        if callable(value) and not isinstance(value, type):
            return self._host_code(value, matters=True)
        return re.sub(r" at 0x\w+", "", repr(value))

    def _expansion(self, primitive: PyTree) -> str:
        return self.text(jax.make_jaxpr(lambda *args: primitive.expand(*args))(*primitive.in_avals))

    def _lines(self, program: Jaxpr | ClosedJaxpr) -> Iterator[object]:
        yield self.text(list(getattr(program, "consts", ())))
        program = getattr(program, "jaxpr", program)
        numbers: dict[object, int] = {}

        def declare(variables: Iterable[object]) -> list[str]:
            return [f"{numbers.setdefault(x, len(numbers))}:{_type_of(x)}" for x in variables]

        def use(atoms: Iterable[object]) -> list[object]:
            return [
                (self.text(x.val), _type_of(x)) if isinstance(x, Literal) else numbers[x]
                for x in atoms
            ]

        yield declare([*program.constvars, *program.invars])
        for equation in program.eqns:
            settings = list(self._parameters(equation))
            yield equation.primitive.name, settings, use(equation.invars), declare(equation.outvars)
        yield use(program.outvars)

    def _parameters(self, equation: JaxprEqn) -> Iterator[tuple[str, str]]:
        name, params = equation.primitive.name, equation.params
        if name in _LOWERED_IN:
            yield "source", _source_digest(_LOWERED_IN[name])
        if name in _HOST_CALLS or name in _REPORTS:
            params = dict(params)
            function = params.pop("callback", None)
            function = getattr(function, "callback_func", function)
            yield "callback", self._host_code(function, matters=name in _HOST_CALLS)
        # Beside a program, a function is a rule for transforming it, and that has been done.
        is_call = any(True for _ in jaxprs_in_params(params))
        for key, value in sorted(params.items()):
            is_rule = callable(value) or hasattr(value, "call_wrapped")
            if not (is_call and (is_rule or key in _LABELS or key.endswith("_tree"))):
                yield key, self.text(value)

    def _host_code(self, function: object, *, matters: bool) -> str:
        name = getattr(function, "__qualname__", type(function).__name__)
        if is_own(function):
            return f"{name} {_source_digest(function.__module__.split('.')[1])}"
        self.held.append(_as_key(function, ()))
        self.unseen += [name] * matters
        return "host"


@dataclasses.dataclass(frozen=True)
class _Itself:
    """Equal only for the very same object, which it keeps alive."""

    address: int
    value: object = dataclasses.field(compare=False)


def _as_key(value: object, outer: tuple[int, ...]) -> Hashable:
    """Equal for two functions that the same line made from the same values, as two traces do."""
    inner = (*outer, id(value))
    if id(value) in outer:
        return outer.index(id(value))
    if isinstance(value, types.FunctionType):
        parts = (value.__globals__, *closure_of(value))
        return value.__code__, *(_as_key(x, inner) for x in parts)
    if isinstance(value, types.MethodType):
        return _as_key((value.__func__, value.__self__), inner)
    if isinstance(value, functools.partial):
        return _as_key((value.func, value.args, *value.keywords.items()), inner)
    if type(value) is tuple:
        return tuple(_as_key(x, inner) for x in value)
    if isinstance(value, str | int | float | jax.tree_util.PyTreeDef):
        return type(value).__name__, value
    return _Itself(id(value), value)


@functools.cache
def _source_digest(folder: str) -> str:
    files = sorted((Path(__file__).parents[1] / folder).rglob("*.py"))
    return digest_text(file.read_text(encoding="utf-8") for file in files)


def _type_of(variable: object) -> str:
    kind = variable.aval  # type: ignore[attr-defined]
    return f"{getattr(kind, 'dtype', type(kind).__name__)}{getattr(kind, 'shape', '')}"
