"""JaxMARL's environments as swarms."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key

from jaxmarl_minimax import checks
from jaxmarl_minimax.envs.protocols import Step
from jaxmarl_minimax.interop.extras import require, silenced
from jaxmarl_minimax.pytree import assign, frozen, static

PREFIX = "jaxmarl:"


class State(NamedTuple):
    inner: Any
    observations: Float[Array, "agents features"]
    step: Int[Array, ""]


@frozen
class JaxMARLSwarm:
    """A JaxMARL environment whose agents all have the same observations and discrete actions.

    JaxMARL has one `done` for both kinds of ending. From the environment's `max_steps` on it counts
    as a truncation, and before that as a termination.

    Attributes:
        source: The environment, or the name that `jaxmarl.make` knows it by.
        horizon: The most steps in an episode. By default it follows from `max_steps`.
    """

    source: Any = static()
    horizon: int = static(default=None)

    def __post_init__(self) -> None:
        env = self._env
        if not hasattr(env, "step_env"):
            raise ValueError(f"source must be a JaxMARL environment or its name, not {env!r}")
        if self.horizon is None:
            if not hasattr(env, "max_steps"):
                raise ValueError(f"{env.name} has no max_steps, so give it a horizon")
            assign(self, horizon=int(env.max_steps) + 1)  # MPE ends one step after max_steps
        checks.check_count("horizon", self.horizon)
        _check_alike(env)

    @property
    def actions(self) -> int:
        return int(self._env.action_space(self._env.agents[0]).n)

    def reset(self, key: Key[Array, ""]) -> State:
        observations, inner = self._env.reset(key)
        return State(inner, self._stacked(observations), jnp.int32(0))

    def observe(self, state: State) -> Float[Array, "agents features"]:
        return state.observations

    def step(self, key: Key[Array, ""], state: State, actions: Int[Array, "agents"]) -> Step:
        env = self._env
        # `step` would reset by itself, and drop the last observation.
        named = dict(zip(env.agents, actions, strict=True))
        observations, inner, reward, done, _ = env.step_env(key, state.inner, named)
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)
        state = State(inner, self._stacked(observations), state.step + 1)
        out_of_time = done["__all__"] & (state.step >= getattr(env, "max_steps", self.horizon))
        ended = jnp.stack([done.get(name, False) | done["__all__"] for name in env.agents])
        truncated = out_of_time | (state.step >= self.horizon)
        return Step(state, self._stacked(reward)[:, 0], ended & ~out_of_time, truncated)

    @property
    def _env(self) -> Any:
        return _make(self.source) if isinstance(self.source, str) else self.source

    def _stacked(self, named: dict[str, Array]) -> Float[Array, "agents n"]:
        return jnp.stack([jnp.ravel(named[name]) for name in self._env.agents]).astype(float)


@functools.cache
def _make(name: str) -> Any:
    jaxmarl = require("jaxmarl", "jaxmarl")
    checks.check_choice("JaxMARL environment", name, jaxmarl.registered_envs)
    with silenced(), jax.ensure_compile_time_eval():
        return jaxmarl.make(name)


def _check_alike(env: Any) -> None:
    counts = {getattr(env.action_space(name), "n", None) for name in env.agents}
    if None in counts:
        raise ValueError(f"{env.name} has actions that are not discrete, which a DQN cannot take")
    observations, state = jax.eval_shape(env.reset, jax.random.key(0))
    if len(counts) > 1 or len({observations[name].shape for name in env.agents}) > 1:
        raise ValueError(
            f"{env.name}'s agents differ in their observations or actions, so they cannot share"
            " one network"
        )
    try:
        jax.eval_shape(env.get_avail_actions, state)
    except NotImplementedError:
        return
    with jax.ensure_compile_time_eval():
        available = jax.tree.leaves(env.get_avail_actions(env.reset(jax.random.key(0))[1]))
        if not all(mask.all() for mask in available):
            raise ValueError(f"{env.name} has illegal actions, which SharedDQN cannot avoid")
