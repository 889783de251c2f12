"""A job that is no game, compiles quickly, and can be worked by hand: a walk in whole numbers."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxmarl_minimax.core.pytree import frozen, static


def stride(key, step):
    return (jax.random.bits(jax.random.fold_in(key, step)) % 100).astype(jnp.float32)


def by_hand(seed, steps, drift=0.0):
    strides = jax.vmap(stride, (None, 0))(jax.random.key(seed), jnp.arange(steps))
    return float(strides.sum()) + steps * drift


@frozen
class Walk:
    drift: float = 0.0
    size: int = static(default=2)
    memory: int = static(default=0)
    extra: Any = static(default=None)

    updates_per_step = 1
    may_be_nan = ()
    team = "walker"

    @property
    def axes(self):
        return {}

    def prepare(self):
        return None

    def check_start(self, start):
        if self.extra == "fussy" and start["params/position"].max() > 0:
            raise ValueError("that walk went too far")

    def init(self, context, key, start=None):
        start = start or {"params/position": jnp.zeros(self.size), "walk/laps": jnp.int32(0)}
        if start["params/position"].shape != (self.size,):
            raise ValueError("that walk had another size")
        return {
            "key": jax.random.key_data(key),
            "position": start["params/position"],
            "laps": start["walk/laps"] + 1,
            "steps": jnp.int32(0),
            "begun": jnp.bool(False),
            "memory": jnp.zeros(self.memory),
        }

    def advance(self, context, run, clock, stop):
        assert "Batch" not in type(clock.step).__name__
        key = jax.random.wrap_key_data(run["key"])
        position = lax.fori_loop(
            clock.step, stop, lambda i, x: x + stride(key, i) + self.drift, run["position"]
        )
        return run | {"position": position, "steps": stop, "begun": jnp.bool(True)}

    def evaluate(self, context, run):
        distance = run["position"][0]
        return run, {"distance": distance, "speed": distance / run["steps"]}

    def policies(self, run):
        return {"params/position": run["position"]}

    def tables(self, run):
        return {"walk/laps": run["laps"]}

    def policy(self, policies, player=None):
        return policies["params/position"]
