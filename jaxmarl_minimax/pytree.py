"""Frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")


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
