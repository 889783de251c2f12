"""Many worlds of one environment, side by side."""

from typing import Any

import jax
from jax import Array, lax
from jaxtyping import Bool, Key

from jaxmarl_minimax.core.pytree import in_any_run, select
from jaxmarl_minimax.kernels import random


def start(env: Any, key: Key[Array, ""], count: int) -> Any:
    return jax.vmap(env.reset)(random.split(key, count))


def restart(env: Any, key: Key[Array, ""], states: Any, over: Bool[Array, "worlds"]) -> Any:
    """Begin a new episode in each world that is `over`, at no cost when none is."""
    return lax.cond(
        in_any_run(over.any()),
        lambda: select(over, start(env, key, len(over)), states),
        lambda: states,
    )
