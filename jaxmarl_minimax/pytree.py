"""Frozen dataclasses that JAX can trace, and what is done to whole pytrees."""

import copy
import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

T = TypeVar("T")
Number = float | Float[Array, ""]  # a setting, which is an array once it is traced


def static(**options: Any) -> Any:
    """Mark a field as part of the compiled program, such as a size, rather than as a leaf."""
    return dataclasses.field(metadata={"static": True}, **options)


def aside(**options: Any) -> Any:
    """Mark a field that JAX never sees, such as names. It is None in whatever JAX rebuilds."""
    return dataclasses.field(default=None, metadata={"aside": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, aside, dataclasses.field))
def frozen(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass and a pytree.

    JAX rebuilds pytrees around batched arrays and placeholders, so rebuilding skips `__init__`.
    That leaves `__post_init__` free to check and convert what the user passed.
    """
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    statics = [field.name for field in fields if field.metadata.get("static")]
    leaves = [field.name for field in fields if not field.metadata]

    def flatten(record: T) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(record, name)) for name in leaves]
        return children, tuple(getattr(record, name) for name in statics)

    def rebuild(constants: tuple[Any, ...], children: Any) -> T:
        record = object.__new__(cls)
        assign(record, **dict(zip([*statics, *leaves], [*constants, *children], strict=True)))
        return record

    jax.tree_util.register_pytree_with_keys(cls, flatten, rebuild)
    return cls


def assign(record: object, **values: Any) -> None:
    """Set fields of a frozen record while it is being built."""
    vars(record).update(values)


def unchecked(record: T, **changes: Any) -> T:
    """A copy of a frozen record, with changes that are known to be sound."""
    changed = copy.copy(record)
    assign(changed, **changes)
    return changed


def is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(record: Any) -> list[dataclasses.Field[Any]]:
    """The fields that are settings: neither `aside` nor a Flax module's place in its parent."""
    skipped = ("parent", "name") if hasattr(record, "lazy_init") else ()
    fields = dataclasses.fields(record)
    return [x for x in fields if x.name not in skipped and not x.metadata.get("aside")]


def as_pytree(function: Any) -> Any:
    """A function that can be passed to `jit`. One that is a pytree already stays as it is.

    Any other gets a new wrapper, so `jit` never reuses a trace of what it read at an earlier call.
    """
    if not jax.tree_util.all_leaves([function]):
        return function
    return jax.tree_util.Partial(lambda *args: function(*args))


def select(chosen: Bool[Array, "*batch"], when_true: T, when_false: T) -> T:
    """`jnp.where` for pytrees whose leaves lead with the batch's axes."""

    def pick(first: Array, second: Array) -> Array:
        flags = lax.broadcast_in_dim(chosen, jnp.shape(first), range(chosen.ndim))
        return jnp.where(flags, first, second)

    return jax.tree.map(pick, when_true, when_false)


def by_path(tree: Any) -> dict[str, Any]:
    """A pytree's leaves, under names such as `params/Dense_0/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}


def from_paths(like: T, leaves: dict[str, Any]) -> T:
    """Undo `by_path`, given a pytree with the same structure and shapes."""
    for name, leaf in by_path(like).items():
        if name not in leaves or leaves[name].shape != leaf.shape:
            raise ValueError(
                f"these weights are another network's: it needs {name} as {leaf.shape}"
            )
    return jax.tree.unflatten(jax.tree.structure(like), [leaves[name] for name in by_path(like)])
