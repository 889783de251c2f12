"""Our environments as other libraries see them: named agents, each with its own entries."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step, SwarmEnv, ZeroSumEnv
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import as_teams
from jaxmarl_minimax.envs.views import Tabulated

DEFAULT_HORIZON = 1000


@frozen
class Swarm:
    env: SwarmEnv

    @property
    def names(self) -> list[str]:
        return [f"agent_{i}" for i in range(as_teams(self.env).agents)]

    def reset(self, key: Key[Array, ""]) -> Any:
        return self.env.reset(key)

    def observe(self, state: Any) -> Float[Array, "agents features"]:
        return self.env.observe(state)

    def legal(self, state: Any) -> list[Bool[Array, "actions"]]:
        return [jnp.ones(self.env.actions, bool)] * len(self.names)

    def step(self, key: Key[Array, ""], state: Any, actions: Int[Array, "agents"]) -> Step:
        return self.env.step(key, state, actions)


@frozen
class Pair:
    """Its state is the game's, and the steps taken."""

    env: ZeroSumEnv
    horizon: int = static()

    @property
    def names(self) -> list[str]:
        return ["row", "col"]

    def reset(self, key: Key[Array, ""]) -> tuple[Any, Int[Array, ""]]:
        return self.env.reset(key), jnp.int32(0)

    def observe(self, state: Any) -> Float[Array, "2 features"]:
        return jnp.stack([self.env.observe(state[0])] * 2)

    def legal(self, state: Any) -> list[Bool[Array, "actions"]]:
        return list(self.env.legal(state[0]))

    def step(self, key: Key[Array, ""], state: Any, actions: Int[Array, "2"]) -> Step:
        step, taken = self.env.step(key, state[0], actions[0], actions[1]), state[1] + 1
        return Step(
            (step.state, taken),
            jnp.stack([step.reward, -step.reward]),
            jnp.stack([step.terminated] * 2),
            step.truncated | (taken >= self.horizon),
        )


def by_agent(env: Any, horizon: int | None) -> Swarm | Pair:
    if isinstance(env, MarkovGame | ZeroSumEnv):
        horizon = DEFAULT_HORIZON if horizon is None else horizon
        checks.check_count("horizon", horizon)
        return Pair(Tabulated.of(env) if isinstance(env, MarkovGame) else env, horizon)
    if not isinstance(env, SwarmEnv):
        raise ValueError(f"env must be an environment, such as make('pursuit'), not {env!r}")
    if horizon is not None:
        raise ValueError("a swarm has its own horizon, so set it there")
    return Swarm(env)


def sizes(agents: Swarm | Pair) -> tuple[int, list[int]]:
    """The length of an observation, and each agent's number of actions."""
    state = jax.eval_shape(agents.reset, jax.random.key(0))
    legal = jax.eval_shape(agents.legal, state)
    return jax.eval_shape(agents.observe, state).shape[1], [len(mask) for mask in legal]
