"""Environments written as functions. Each is a pytree of settings, and never resets itself."""

import inspect
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key


class Step(NamedTuple):
    """What a step leads to. In a swarm, `reward` and `terminated` have an entry for each agent.

    `terminated` means that nothing follows. `truncated` means that play was only cut short, by a
    time limit say, so a learner still counts the value of `state`.
    """

    state: Any
    reward: Float[Array, "*agents"]
    terminated: Bool[Array, "*agents"]
    truncated: Bool[Array, ""]

    @property
    def over(self) -> Bool[Array, ""]:
        """Whether it is time for a new episode."""
        return jnp.all(self.terminated) | self.truncated


@runtime_checkable
class SwarmEnv(Protocol):
    """Like agents, with the same discrete actions. An episode is over when all have terminated."""

    @property
    def actions(self) -> int:
        """How many actions each agent has."""

    @property
    def horizon(self) -> int:
        """The most steps that an episode takes."""

    def reset(self, key: Key[Array, ""]) -> Any:
        """The state at the start of an episode."""

    def observe(self, state: Any) -> Float[Array, "agents features"]:
        """What each agent sees."""

    def step(self, key: Key[Array, ""], state: Any, actions: Int[Array, "agents"]) -> Step:
        """All agents act at once."""


@runtime_checkable
class ZeroSumEnv(Protocol):
    """Two players who both see the state. The column player pays the row player the reward."""

    @property
    def discount(self) -> float | Float[Array, ""]:
        """From 0 to 1."""

    def reset(self, key: Key[Array, ""]) -> Any:
        """The state at the start of a game."""

    def observe(self, state: Any) -> Float[Array, "features"]:
        """The state, as a network should see it."""

    def legal(self, state: Any) -> tuple[Bool[Array, "A"], Bool[Array, "B"]]:
        """Each side's legal actions."""

    def step(
        self, key: Key[Array, ""], state: Any, row: Int[Array, ""], col: Int[Array, ""]
    ) -> Step:
        """Both players act at once."""


def refuse_masked_swarm(env: object) -> None:
    """Nothing that plays a swarm reads masks, so it would take the actions that they forbid.

    A swarm with `legal` may pass for a `ZeroSumEnv`, so this comes before any test of its kind.
    """
    if callable(getattr(env, "legal", None)) and _steps_as_swarm(env):
        raise ValueError(
            f"{type(env).__name__} is a swarm with a legal method, and swarms cannot have illegal"
            " actions. Remove legal, and let step give those actions a meaning, such as waiting"
        )


def _steps_as_swarm(env: object) -> bool:
    """Whether `step` takes all the actions as one argument, and not a row and a column."""
    step = getattr(env, "step", None)
    if isinstance(env, type) or not callable(step):
        return False

    def takes(count: int) -> bool:
        try:
            inspect.signature(step).bind(*range(count))
        except (TypeError, ValueError):
            return False
        return True

    if takes(3) != takes(4):
        return takes(3)
    return isinstance(env, SwarmEnv) and not isinstance(env, ZeroSumEnv)


def action_counts(env: ZeroSumEnv) -> tuple[int, int]:
    row, col = jax.eval_shape(_first_legal, env)
    return len(row), len(col)


def for_training(env: Any) -> list[Any]:
    """The environments to train in for `env`: itself, unless it has a `for_training` method."""
    return env.for_training() if hasattr(env, "for_training") else [env]


def observation_shape(env: SwarmEnv) -> tuple[int, int]:
    """The number of agents, and of features."""
    return jax.eval_shape(_first_observations, env).shape


def agent_count(env: SwarmEnv) -> int:
    return observation_shape(env)[0]


def _first_legal(env: ZeroSumEnv) -> tuple[Array, Array]:
    return env.legal(env.reset(jax.random.key(0)))


def _first_observations(env: SwarmEnv) -> Array:
    return env.observe(env.reset(jax.random.key(0)))
