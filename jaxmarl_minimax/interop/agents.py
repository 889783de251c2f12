"""Our environments as other libraries see them: named agents, each with its own entries."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int, Key, PyTree, Shaped

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.envs.teams import Environment, Swarm, Teams, as_teams

DEFAULT_HORIZON = 1000


class Seen(NamedTuple):
    """An array of observations for each team, and all agents' masks, padded to one width."""

    observations: list[Shaped[Array, "_members ..."]]
    legal: Bool[Array, "agents actions"]
    alive: Bool[Array, "agents"]


@frozen
class Agents:
    """The agents of all teams, in order.

    Attributes:
        horizon: A two-player game's time limit. Its state is then the game's, and the steps taken.
    """

    env: Teams
    horizon: int | None = static()

    @classmethod
    def of(cls, env: Environment, horizon: int | None) -> Self:
        teams = as_teams(env)
        if teams.two_player:
            horizon = DEFAULT_HORIZON if horizon is None else horizon
            checks.check_count("horizon", horizon)
        elif horizon is not None:
            raise ValueError("a swarm or a TeamEnv has its own horizon, so set it there")
        return cls(teams, horizon)

    @property
    def members(self) -> dict[str, list[str]]:
        """The names of each team's agents."""
        if self.env.two_player:
            return {side: [side] for side in self.env.names}
        swarm = isinstance(self.env, Swarm)
        return {
            name: [f"{'agent' if swarm else name}_{i}" for i in range(team.agents)]
            for name, team in self.env.teams.items()
        }

    def spaces(self) -> dict[str, tuple[tuple[int, ...], int]]:
        """Each agent's shape of observation and number of actions."""
        seen = jax.eval_shape(lambda key: self.observe(self.reset(key)), jax.random.key(0))
        teams = zip(self.members.values(), seen.observations, self.env.teams.values(), strict=True)
        return {name: (x.shape[1:], team.actions) for names, x, team in teams for name in names}

    def reset(self, key: Key[Array, ""]) -> PyTree:
        state = self.env.reset(key)
        return state if self.horizon is None else (state, jnp.int32(0))

    def observe(self, state: PyTree) -> Seen:
        views = self.env.observe(state if self.horizon is None else state[0])
        teams, legal, alive = self.env.teams, [], []
        width = max(team.actions for team in teams.values())
        for view, team in zip(views.values(), teams.values(), strict=True):
            mask = jnp.ones((team.agents, team.actions), bool) if view.legal is None else view.legal
            legal.append(jnp.pad(mask, [(0, 0), (0, width - team.actions)]))
            alive.append(jnp.ones(team.agents, bool) if view.alive is None else view.alive)
        observations = [_one_array(view.observation) for view in views.values()]
        return Seen(observations, jnp.concatenate(legal), jnp.concatenate(alive))

    def step(self, key: Key[Array, ""], state: PyTree, actions: Int[Array, "agents"]) -> Step:
        """Its rewards and `terminated` are `[agents]`. The dead stay terminated."""
        by_team, start = {}, 0
        for name, team in self.env.teams.items():
            by_team[name], start = actions[start : start + team.agents], start + team.agents
        step = self.env.step(key, state if self.horizon is None else state[0], by_team)
        terminated = self._joined(step.terminated) | ~self.observe(state).alive
        step = step._replace(reward=self._joined(step.reward), terminated=terminated)
        if self.horizon is None:
            return step
        taken = state[1] + 1
        return step._replace(
            state=(step.state, taken), truncated=step.truncated | (taken >= self.horizon)
        )

    def _joined(self, by_team: Mapping[str, Array]) -> Array:
        return jnp.concatenate([by_team[name] for name in self.env.names])


def rows[T](teams: Iterable[Iterable[T]]) -> list[T]:
    """Each agent's entry, from an array for each team."""
    return [row for team in teams for row in team]


def _one_array(observation: PyTree) -> Shaped[Array, "members ..."]:
    """An array keeps its shape. The parts of any other pytree are flattened and joined."""
    parts = [jnp.asarray(x) for x in jax.tree.leaves(observation)]
    if jax.tree_util.all_leaves([observation]):
        return parts[0]
    return jnp.concatenate([x.reshape(len(x), -1).astype(float) for x in parts], 1)
