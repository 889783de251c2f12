"""Our environments as PettingZoo's. Importing this needs the `pettingzoo` extra."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmarl_minimax.interop.agents import Pair, Swarm, by_agent, sizes
from jaxmarl_minimax.interop.extras import require

_ParallelEnv: Any = require("pettingzoo", "pettingzoo").ParallelEnv
_spaces = require("gymnasium.spaces", "pettingzoo")


class PettingZooEnv(_ParallelEnv):
    """A `ParallelEnv`. An agent that has terminated while others go on takes action 0."""

    render_mode = None

    def __init__(self, env: Any, horizon: int | None = None) -> None:
        self._agents = by_agent(env, horizon)
        self.metadata = {"name": f"{type(env).__name__.lower()}_v0", "render_modes": []}
        self.possible_agents: list[str] = self._agents.names
        self.agents: list[str] = []
        features, actions = sizes(self._agents)
        self.observation_spaces = {
            name: _spaces.Box(-np.inf, np.inf, (features,)) for name in self.possible_agents
        }
        self.action_spaces = dict(
            zip(self.possible_agents, map(_spaces.Discrete, actions), strict=True)
        )
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self._state, seen = _reset(self._agents, self._key_data())
        return self._views(*seen)

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise ValueError("no episode is under way: call reset")
        for name in self.agents:
            if actions.get(name) not in np.flatnonzero(self._legal[name]).tolist():
                raise ValueError(f"{name} needs a legal action, and has {actions.get(name)!r}")
        given = {name: actions[name] for name in self.agents}
        joint = np.array([given.get(name, 0) for name in self.possible_agents], np.int32)
        self._state, seen, outcome = _step(self._agents, self._key_data(), self._state, joint)
        observations, infos = self._views(*seen)
        rewards, terminated, truncated = (self._live(x.tolist()) for x in jax.device_get(outcome))
        self.agents = [name for name in self.agents if not (terminated[name] or truncated[name])]
        return observations, rewards, terminated, truncated, infos

    def _key_data(self) -> np.ndarray:
        return self._rng.integers(2**32, size=2, dtype=np.uint32)

    def _views(self, observations: Array, legal: Array) -> tuple[dict, dict]:
        """Each live agent's observation and info."""
        self._legal = {
            name: mask[: self.action_spaces[name].n]
            for name, mask in self._live(np.array(legal, np.int8)).items()
        }
        infos = {name: {"action_mask": mask.copy()} for name, mask in self._legal.items()}
        return self._live(np.array(observations, np.float32)), infos

    def _live(self, entries: Any) -> dict[str, Any]:
        everyone = dict(zip(self.possible_agents, entries, strict=True))
        return {name: everyone[name] for name in self.agents}


def _seen(agents: Swarm | Pair, state: Any) -> tuple[Array, Array]:
    """Observations and masks, as one array each, since every transfer has a fixed cost."""
    masks = agents.legal(state)
    padded = [jnp.pad(mask, (0, max(map(len, masks)) - len(mask))) for mask in masks]
    return agents.observe(state), jnp.stack(padded)


@jax.jit
def _reset(agents: Swarm | Pair, key: Array) -> tuple[Any, Any]:
    state = agents.reset(jax.random.wrap_key_data(key, impl="threefry2x32"))
    return state, _seen(agents, state)


@jax.jit
def _step(agents: Swarm | Pair, key: Array, state: Any, actions: Array) -> tuple[Any, Any, Any]:
    step = agents.step(jax.random.wrap_key_data(key, impl="threefry2x32"), state, actions)
    outcome = step.reward, step.terminated, step.truncated & ~step.terminated
    return step.state, _seen(agents, step.state), outcome
