"""Our environments as JaxMARL's. Importing this needs the `jaxmarl` extra."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array
from jaxtyping import Key, PyTree

from jaxmarl_minimax.envs.teams import Environment
from jaxmarl_minimax.interop.agents import Agents, rows
from jaxmarl_minimax.interop.extras import require

if TYPE_CHECKING:
    from jaxmarl.environments import MultiAgentEnv
else:
    MultiAgentEnv = require("jaxmarl.environments", "jaxmarl").MultiAgentEnv
_spaces = require("jaxmarl.environments.spaces", "jaxmarl")

Arrays = dict[str, Array]


class JaxMARLEnv(MultiAgentEnv):
    """A `MultiAgentEnv`. Its `done` joins termination and truncation, which `info` tells apart."""

    def __init__(self, env: Environment, horizon: int | None = None) -> None:
        self._agents = Agents.of(env, horizon)
        spaces = self._agents.spaces()
        super().__init__(len(spaces))
        self.agents = list(spaces)
        self.observation_spaces = self._named(
            _spaces.Box(-jnp.inf, jnp.inf, shape) for shape, _ in spaces.values()
        )
        self.action_spaces = self._named(_spaces.Discrete(count) for _, count in spaces.values())

    def reset(self, key: Key[Array, ""]) -> tuple[Arrays, PyTree]:
        state = self._agents.reset(key)
        return self.get_obs(state), state

    def step_env(
        self, key: Key[Array, ""], state: PyTree, actions: Mapping[str, Array]
    ) -> tuple[Arrays, PyTree, Arrays, Arrays, Arrays]:
        joint = jnp.stack(
            [jnp.asarray(actions[name], jnp.int32).reshape(()) for name in self.agents]
        )
        seen, step = self._agents.observe(state), self._agents.step(key, state, joint)
        # Traced code cannot raise, and an illegal action has no outcome that could be reported.
        chosen = joint[:, None] == jnp.arange(seen.legal.shape[1])[None]
        legal = (seen.legal & chosen).any(1) | ~seen.alive
        reward = jnp.where(legal.all(), step.reward, jnp.nan)
        done = self._named(step.terminated | step.over) | {"__all__": step.over}
        info = {"terminated": step.terminated, "truncated": step.truncated & ~step.terminated}
        return self.get_obs(step.state), step.state, self._named(reward), done, info

    def get_obs(self, state: PyTree) -> Arrays:
        return self._named(rows(self._agents.observe(state).observations))

    def get_avail_actions(self, state: PyTree) -> Arrays:
        padded = self._named(self._agents.observe(state).legal)
        return {name: mask[: self.action_spaces[name].n] for name, mask in padded.items()}

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"agents": self.agents} if self._agents.env.two_player else self._agents.members

    def _named[T](self, entries: Iterable[T]) -> dict[str, T]:
        return dict(zip(self.agents, entries, strict=True))
