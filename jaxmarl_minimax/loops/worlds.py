"""Many worlds of one environment, side by side."""

from typing import Any

import jax
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jaxtyping import Bool, Key

from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.pytree import select


def start(env: Any, key: Key[Array, ""], count: int) -> Any:
    return jax.vmap(env.reset)(random.split(key, count))


def restart(env: Any, key: Key[Array, ""], states: Any, over: Bool[Array, "worlds"]) -> Any:
    """Begin a new episode in each world that is `over`, at no cost when none is."""
    return lax.cond(
        in_any_run(over.any()),
        lambda: select(over, start(env, key, len(over)), states),
        lambda: states,
    )


@custom_vmap
def in_any_run(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """One answer for all the runs of a `vmap`, under which a `cond` would take both branches."""
    return flag


@in_any_run.def_vmap
def _across_runs(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_run(flags.any()), False
