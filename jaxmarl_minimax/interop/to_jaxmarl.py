"""Our environments as JaxMARL's. Importing this needs the `jaxmarl` extra."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Key

from jaxmarl_minimax.interop.agents import by_agent, sizes
from jaxmarl_minimax.interop.extras import require

_spaces = require("jaxmarl.environments.spaces", "jaxmarl")
_MultiAgentEnv: Any = require("jaxmarl.environments.multi_agent_env", "jaxmarl").MultiAgentEnv


class JaxMARLEnv(_MultiAgentEnv):
    """A `MultiAgentEnv`. Its `done` joins termination and truncation, which `info` tells apart."""

    def __init__(self, env: Any, horizon: int | None = None) -> None:
        self._agents = by_agent(env, horizon)
        super().__init__(len(self._agents.names))
        self.agents = self._agents.names
        features, actions = sizes(self._agents)
        box = _spaces.Box(-jnp.inf, jnp.inf, (features,))
        self.observation_spaces = dict.fromkeys(self.agents, box)
        self.action_spaces = self._named(map(_spaces.Discrete, actions))

    def reset(self, key: Key[Array, ""]) -> tuple[dict[str, Array], Any]:
        state = self._agents.reset(key)
        return self.get_obs(state), state

    def step_env(self, key: Key[Array, ""], state: Any, actions: dict[str, Array]) -> tuple:
        joint = jnp.stack(
            [jnp.asarray(actions[name], jnp.int32).reshape(()) for name in self.agents]
        )
        step = self._agents.step(key, state, joint)
        # Traced code cannot raise, and an illegal action has no outcome that could be reported.
        masks = zip(self._agents.legal(state), joint, strict=True)
        legal = jnp.stack([(mask & (jnp.arange(len(mask)) == a)).any() for mask, a in masks])
        reward = jnp.where(legal.all(), step.reward, jnp.nan)
        done = self._named(step.terminated | step.over) | {"__all__": step.over}
        info = {"terminated": step.terminated, "truncated": step.truncated & ~step.terminated}
        return self.get_obs(step.state), step.state, self._named(reward), done, info

    def get_obs(self, state: Any) -> dict[str, Array]:
        return self._named(self._agents.observe(state))

    def get_avail_actions(self, state: Any) -> dict[str, Array]:
        return self._named(self._agents.legal(state))

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"agents": self.agents}

    def _named(self, entries: Any) -> dict[str, Any]:
        return dict(zip(self.agents, entries, strict=True))
