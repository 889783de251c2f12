"""Telling XLA's CPU compiler where not to fuse."""

from collections.abc import Callable
from typing import TypeVar

from jax import lax
from jax.experimental.scheduling_groups import xla_metadata_call

T = TypeVar("T")


def once(compute: Callable[[], T]) -> T:
    """`compute()`, stored. XLA would otherwise repeat it in the innermost loop of every use."""
    return lax.platform_dependent(
        cpu=xla_metadata_call(inlineable="false")(compute), default=compute
    )
