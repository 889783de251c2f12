"""JaxMARL's environments as swarms."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step
from jaxmarl_minimax.core.pytree import assign, frozen, in_any_run, static
from jaxmarl_minimax.interop.extras import require, silenced
from jaxmarl_minimax.interop.jaxmarl_checks import (
    Env,
    check_suitable,
    legal_masks,
    own_dones,
    typed_like,
)

PREFIX = "jaxmarl:"


class State(NamedTuple):
    inner: PyTree
    observations: Float[Array, "agents features"]
    step: Int[Array, ""]
    terminated: Bool[Array, "agents"]


@frozen
class JaxMARLSwarm:
    """A JaxMARL environment whose agents all have the same observations and discrete actions.

    JaxMARL has one `done` for both kinds of ending. One that only the time limit brings about is a
    truncation, and any other a termination, which lasts for the rest of the episode.

    Attributes:
        source: The environment, or the name that `jaxmarl.make` knows it by.
        horizon: The most steps in an episode. By default it follows from the time limit.
    """

    source: "Env | str" = static()
    horizon: int = static(default=None)

    def __post_init__(self) -> None:
        source = self.source
        if isinstance(source, str):
            names = require("jaxmarl", "jaxmarl").registered_envs
            checks.check_choice("JaxMARL environment", source, names)
        elif isinstance(source, type) or not hasattr(source, "step_env"):
            raise ValueError(f"source must be a JaxMARL environment or its name, not {source!r}")
        if self.horizon is not None:
            checks.check_count("horizon", self.horizon)
        with _naming(source if isinstance(source, str) else type(source).__name__):
            limit = _time_limit(self._env)
            # MPE ends one step after max_steps.
            horizon = self.horizon or (None if limit is None else limit + 1)
            with jax.core.eval_context():
                check_suitable(self._env, horizon or checks.LARGEST_COUNT)
            if horizon is None:
                raise ValueError("it has no max_steps, so give it a horizon")
        assign(self, horizon=horizon)

    @property
    def actions(self) -> int:
        return int(self._env.action_space(self._env.agents[0]).n)

    def reset(self, key: Key[Array, ""]) -> State:
        observations, inner = self._env.reset(key)
        nobody = jnp.zeros(len(self._env.agents), bool)
        return State(inner, self._stacked(observations), jnp.int32(0), nobody)

    def observe(self, state: State) -> Float[Array, "agents features"]:
        return state.observations

    def live_agents(self, state: State) -> Bool[Array, "agents"]:
        return ~state.terminated

    def step(self, key: Key[Array, ""], state: State, actions: Int[Array, "agents"]) -> Step:
        env, taken = self._env, state.step + 1
        # `step` would reset by itself, and drop the last observation.
        named = dict(zip(env.agents, actions, strict=True))
        observations, inner, rewards, done, _ = env.step_env(key, state.inner, named)
        over = jnp.asarray(done["__all__"], bool)
        out_of_time = over & (taken >= (_time_limit(env) or self.horizon))
        ended = own_dones(env, done) | over
        ended = lax.cond(
            in_any_run(out_of_time),
            lambda: jnp.where(out_of_time, self._ended_anyway(key, state, named, done), ended),
            lambda: ended,
        )
        reward, terminated = self._stacked(rewards)[:, 0], state.terminated | ended
        if (masks := legal_masks(env, state.inner)) is not None:
            # Random play met no illegal action, but cannot rule one out, and this cannot raise.
            legal = jnp.take_along_axis(masks, actions[:, None], 1, mode="clip")[:, 0]
            reward = jnp.where(legal | state.terminated, reward, jnp.nan)
        state = State(
            typed_like(inner, state.inner), self._stacked(observations), taken, terminated
        )
        return Step(state, reward, terminated, out_of_time | (taken >= self.horizon))

    def _ended_anyway(
        self,
        key: Key[Array, ""],
        state: State,
        actions: Mapping[str, Array],
        done: Mapping[str, Array],
    ) -> Bool[Array, "agents"]:
        """Who would have been done on the last step even with time left."""
        env, inner = self._env, state.inner
        if _time_limit(env) and hasattr(inner, "step") and hasattr(inner, "replace"):
            earlier = env.step_env(key, inner.replace(step=inner.step - 1), actions)[3]
            return own_dones(env, earlier) | jnp.asarray(earlier["__all__"], bool)
        own = own_dones(env, done)
        return own & ~own.all()  # the time limit does not single anyone out

    @property
    def _env(self) -> Env:
        return _make(self.source) if isinstance(self.source, str) else self.source

    def _stacked(self, named: Mapping[str, Array]) -> Float[Array, "agents n"]:
        return jnp.stack([jnp.ravel(named[name]) for name in self._env.agents]).astype(float)


@functools.cache
def _make(name: str) -> Env:
    with silenced(), jax.ensure_compile_time_eval():
        return require("jaxmarl", "jaxmarl").make(name)


def _time_limit(env: Env) -> int | None:
    if hasattr(env, "num_inner_steps") and hasattr(env, "num_outer_steps"):  # as the coin game has
        return int(env.num_inner_steps * env.num_outer_steps)
    limit = getattr(env, "max_steps", None)
    return None if limit is None else int(limit)


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """An environment that breaks JaxMARL's interface can fail in any way at all."""
    try:
        yield
    except Exception as error:
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        reason = next(iter(str(error).splitlines()), "")
        raise ValueError(f"{PREFIX}{name} cannot be used: {kind}{reason}") from error
