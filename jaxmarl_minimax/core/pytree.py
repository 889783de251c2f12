"""Frozen dataclasses that JAX can trace, and what is done to whole pytrees."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.tree_util import GetAttrKey
from jaxtyping import ArrayLike, Bool, PyTree, Real

Number = float | Real[Array, ""]  # a setting, which is an array once it is traced

_UNTRACED = "jaxmarl_minimax.untraced"  # qualified, so that no key of the user's can hide a field
_DERIVED = "jaxmarl_minimax.derived"


def static(*, metadata: Mapping[str, object] | None = None, **options: Any) -> Any:
    """Mark a field of a `frozen` class as part of the compiled program, such as a size.

    Its value must be hashable, and each new value compiles anew. Every other field is traced.

    Args:
        metadata: As for `dataclasses.field`.
        **options: For `dataclasses.field`, such as `default`.

    Example:
        >>> import jax, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Walk:
        ...     stride: float = 0.1
        ...     agents: int = jm.static(default=4)
        >>> jax.tree.leaves(Walk())
        [0.1]
    """
    return dataclasses.field(metadata={**(metadata or {}), "static": True}, **options)


def derived(*, init: Literal[False] = False, **options: Any) -> Any:
    """Mark a static field that follows from the others, and so is not stored as a setting.

    `init` is there for type checkers, which read its default.
    """
    return static(metadata={_DERIVED: True}, init=init, **options)


def untraced(*, metadata: Mapping[str, object] | None = None, **options: Any) -> Any:
    """Mark a field that JAX never sees, such as names. It is None in whatever JAX rebuilds."""
    return dataclasses.field(
        default=None, metadata={**(metadata or {}), _UNTRACED: True}, **options
    )


@dataclass_transform(
    frozen_default=True, field_specifiers=(static, derived, untraced, dataclasses.field)
)
def frozen[T](cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree, as environments and learners are.

    Fields are leaves, so a grid over them compiles once. The exceptions are static: those made by
    `static`, or marked as JAX and Flax mark theirs, with `static=True` or `pytree_node=False` in
    their metadata.

    JAX rebuilds pytrees around batched arrays and placeholders, so rebuilding skips `__init__`.
    That leaves `__post_init__` free to check and convert what the user passed.

    Args:
        cls: A class with annotated fields.

    Example:
        >>> import jax, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Settings:
        ...     rate: float = 0.25
        >>> jax.tree.map(lambda x: 2 * x, Settings()).rate
        0.5
    """
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    names = {field.name for field in fields}
    statics = [x.name for x in fields if _is_static(x) and not is_untraced(x)]
    leaves = [x.name for x in fields if not _is_static(x) and not is_untraced(x)]

    def flatten(record: T) -> tuple[list[tuple[GetAttrKey, PyTree]], tuple[Hashable, ...]]:
        for name in vars(record).keys() - names:
            _check_not_shadowing(record, name)
        children = [(GetAttrKey(name), getattr(record, name)) for name in leaves]
        return children, tuple(getattr(record, name) for name in statics)

    def rebuild(constants: tuple[Hashable, ...], children: Iterable[PyTree]) -> T:
        record = object.__new__(cls)
        assign(record, **dict(zip([*statics, *leaves], [*constants, *children], strict=True)))
        return record

    jax.tree_util.register_pytree_with_keys(cls, flatten, rebuild)
    return cls


def is_untraced(field: dataclasses.Field[object]) -> bool:
    return _UNTRACED in field.metadata


def _is_static(field: dataclasses.Field[object]) -> bool:
    return bool(field.metadata.get("static")) or not field.metadata.get("pytree_node", True)


def _check_not_shadowing(record: object, name: str) -> None:
    """Only fields are rebuilt, so any other attribute would go back to its class's value."""
    cls, value = type(record), getattr(record, name)
    fallback = getattr(cls, name, value)
    if fallback is not value and not isinstance(fallback, functools.cached_property):
        raise ValueError(
            f"{cls.__name__}.{name} is set on an instance but is not a field, so it would be lost"
            " under jit: annotate it, with dataclasses.field(init=False) or static(init=False)"
        )


def assign(record: object, **values: object) -> None:
    """Set fields of a frozen record while it is being built."""
    for name, value in values.items():
        object.__setattr__(record, name, value)  # a base class may keep its fields in slots


def unchecked[T](record: T, **changes: object) -> T:
    """A copy of a frozen record, with changes that are known to be sound."""
    changed = copy.copy(record)
    assign(changed, **changes)
    return changed


def is_key(value: object) -> bool:
    """Whether it is an array of JAX's random keys."""
    return isinstance(value, Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(
    record: object,
) -> list[dataclasses.Field[object]]:
    """The settings: fields that are not `untraced`, `derived` or a Flax module's parent or name."""
    skipped = ("parent", "name") if hasattr(record, "lazy_init") else ()
    fields = dataclasses.fields(record)  # type: ignore[arg-type]
    return [
        x for x in fields if x.name not in skipped and not x.metadata.keys() & {_UNTRACED, _DERIVED}
    ]


def recipe_of(value: object) -> Any:
    """How a catalogue game was made, or None. A user's field of that name is a plain setting."""
    field = getattr(value, "__dataclass_fields__", {}).get("recipe")
    return getattr(value, field.name) if field and is_untraced(field) else None


def as_pytree(function: PyTree) -> PyTree:
    """A function that can be passed to `jit`. One that is a pytree already stays as it is."""
    if not jax.tree_util.all_leaves([function]):
        return function
    # `jit` compares what is static, and a bound method compares its object by identity.
    by_value = type(function).__eq__ is not object.__eq__ and not inspect.isroutine(function)
    return jax.tree_util.Partial(function.__call__ if by_value else function)


def select[T](chosen: Bool[Array | np.ndarray, "*batch"], when_true: T, when_false: T) -> T:
    """`jnp.where` for pytrees whose leaves lead with the batch's axes."""

    def pick(first: ArrayLike, second: ArrayLike) -> Array:
        flags = lax.broadcast_in_dim(chosen, jnp.shape(first), range(chosen.ndim))
        return jnp.where(flags, first, second)

    return jax.tree.map(pick, when_true, when_false)


@custom_vmap
def in_any_run(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """One answer for all the runs of a `vmap`, under which a `cond` would take both branches."""
    return flag


@in_any_run.def_vmap
def _across_runs(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_run(flags.any()), False


def by_path(tree: PyTree) -> dict[str, PyTree]:
    """A pytree's leaves, under names such as `params/Dense_0/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}


def from_paths(like: PyTree, leaves: Mapping[str, ArrayLike]) -> PyTree:
    """Undo `by_path`, given a pytree with the same structure and shapes."""
    for name, leaf in by_path(like).items():
        if name not in leaves or np.shape(leaves[name]) != leaf.shape:
            raise ValueError(
                f"these weights are another network's: it needs {name} as {leaf.shape}"
            )
    return jax.tree.unflatten(jax.tree.structure(like), [leaves[name] for name in by_path(like)])
