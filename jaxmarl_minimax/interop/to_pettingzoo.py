"""Our environments as PettingZoo's. Importing this needs the `pettingzoo` extra."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array
from jaxtyping import Int, PyTree, UInt32

from jaxmarl_minimax.envs.teams import Environment
from jaxmarl_minimax.interop.agents import Agents, Seen, rows
from jaxmarl_minimax.interop.extras import require

if TYPE_CHECKING:
    from gymnasium.spaces import Space
    from pettingzoo import ParallelEnv
else:
    ParallelEnv = require("pettingzoo", "pettingzoo").ParallelEnv
_spaces = require("gymnasium.spaces", "pettingzoo")

Observations = dict[str, np.ndarray]
Infos = dict[str, dict[str, np.ndarray]]


class PettingZooEnv(ParallelEnv):
    """A `ParallelEnv`. An agent that has terminated while others go on takes action 0."""

    render_mode = None

    def __init__(self, env: Environment, horizon: int | None = None) -> None:
        self._agents = Agents.of(env, horizon)
        spaces = self._agents.spaces()
        self.metadata = {"name": f"{type(env).__name__.lower()}_v0", "render_modes": []}
        self.possible_agents: list[str] = list(spaces)
        self.agents: list[str] = []
        self.observation_spaces = {
            name: _spaces.Box(-np.inf, np.inf, shape) for name, (shape, _) in spaces.items()
        }
        self.action_spaces = {name: _spaces.Discrete(count) for name, (_, count) in spaces.items()}
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> "Space":
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> "Space":
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: object = None) -> tuple[Observations, Infos]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self._state, seen = _reset(self._agents, self._key_data())
        return self._views(seen)

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise ValueError("no episode is under way: call reset")
        for name in self.agents:
            if actions.get(name) not in np.flatnonzero(self._legal[name]).tolist():
                raise ValueError(f"{name} needs a legal action, and has {actions.get(name)!r}")
        given = {name: actions[name] for name in self.agents}
        joint = np.array([given.get(name, 0) for name in self.possible_agents], np.int32)
        self._state, seen, outcome = _step(self._agents, self._key_data(), self._state, joint)
        observations, infos = self._views(seen)
        rewards, terminated, truncated = (self._live(x.tolist()) for x in jax.device_get(outcome))
        self.agents = [name for name in self.agents if not (terminated[name] or truncated[name])]
        return observations, rewards, terminated, truncated, infos

    def _key_data(self) -> np.ndarray:
        return self._rng.integers(2**32, size=2, dtype=np.uint32)

    def _views(self, seen: Seen) -> tuple[Observations, Infos]:
        """Each live agent's observation and info."""
        self._legal = {
            name: mask[: self.action_spaces[name].n]
            for name, mask in self._live(np.array(seen.legal, np.int8)).items()
        }
        infos = {name: {"action_mask": mask.copy()} for name, mask in self._legal.items()}
        observations = rows(np.array(x, np.float32) for x in seen.observations)
        return self._live(map(np.asarray, observations)), infos

    def _live[T](self, entries: Iterable[T]) -> dict[str, T]:
        everyone = dict(zip(self.possible_agents, entries, strict=True))
        return {name: everyone[name] for name in self.agents}


@jax.jit
def _reset(agents: Agents, key: UInt32[Array, "2"]) -> tuple[PyTree, Seen]:
    state = agents.reset(jax.random.wrap_key_data(key, impl="threefry2x32"))
    return state, agents.observe(state)


@jax.jit
def _step(
    agents: Agents, key: UInt32[Array, "2"], state: PyTree, actions: Int[Array, "agents"]
) -> tuple[PyTree, Seen, tuple[Array, Array, Array]]:
    step = agents.step(jax.random.wrap_key_data(key, impl="threefry2x32"), state, actions)
    outcome = step.reward, step.terminated, step.truncated & ~step.terminated
    return step.state, agents.observe(step.state), outcome
