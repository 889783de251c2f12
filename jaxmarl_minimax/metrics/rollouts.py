"""Recorded episodes."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.memory import check_memory
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.retracing import call_current, current_code, trace_afresh
from jaxmarl_minimax.envs.teams import Actions, Environment, Teams, as_teams
from jaxmarl_minimax.learners.policy import Policy, as_probabilities
from jaxmarl_minimax.metrics.episodes import Frame, evaluation_key, play
from jaxmarl_minimax.metrics.play import (
    Frozen,
    PoliciesLike,
    checked_policies,
    decide,
    initial_memory,
)

_FEWER = "ask for fewer episodes"


class Episode(NamedTuple):
    """One episode on the host, by team in any environment. It has one state more than steps.

    Attributes:
        choices: How many actions each team has.
        probabilities: What the actions were drawn from, for each team of one agent.
    """

    env: PyTree
    states: PyTree
    terminated: bool
    choices: dict[str, int]
    actions: dict[str, Int[np.ndarray, "steps _agents"]]
    rewards: dict[str, Float[np.ndarray, "steps _agents"]]
    alive: dict[str, Bool[np.ndarray, "steps _agents"]]
    probabilities: dict[str, Float[np.ndarray, "steps _actions"]]

    @property
    def length(self) -> int:
        return len(next(iter(self.actions.values())))

    def state(self, step: int) -> PyTree:
        return jax.tree.map(lambda x: x[step], self.states)


@frozen
class Episodes:
    """What `rollout` records. Every array leads with `[episode, step]`.

    Action t is taken in state t, and earns reward t, so there is one state more than actions.
    After an episode ends its last state repeats, and its actions and rewards are 0.

    A swarm's `observations`, `actions` and `rewards` have an axis of agents next. With several
    teams they are dictionaries by team, and a two-player game's have no such axis.

    Attributes:
        length: The steps in each episode.
        terminated: Whether each came to its own end, and was not cut short.
    """

    _env: Teams
    _policies: dict[str, Frozen]
    states: PyTree
    actions: PyTree
    rewards: PyTree
    length: Int[Array, "*episodes"]
    terminated: Bool[Array, "*episodes"]

    @functools.cached_property
    def observations(self) -> PyTree:
        """Of each state. They can be far larger than the states, so they wait to be asked for."""
        check_memory("the observations", _observe.eval_shape(self._env, self.states), _FEWER)
        return call_current(_observe, self._env, self.states)

    @property
    def playing(self) -> Bool[Array, "episodes steps"]:
        """Which actions and rewards are real."""
        steps = jax.tree.leaves(self.actions)[0].shape[1]
        return jnp.arange(steps)[None] < self.length[:, None]

    def episode(self, number: int) -> Episode:
        """One of them, cut to its length."""
        checks.check_count("episode", number, 0, len(self.length) - 1)
        env, length = self._env, int(self.length[number])
        states, *moves = jax.tree.map(
            lambda x: x[number], (self.states, self.actions, self.rewards)
        )
        actions, rewards = ({k: env.of_team(x, k) for k in env.names} for x in moves)
        before = jax.tree.map(lambda x: x[:-1], states)
        alive, probabilities = call_current(_decisions, env, self._policies, before, actions)
        steps = jax.device_get((actions, rewards, alive, probabilities))
        return Episode(
            env.source,
            jax.tree.map(lambda x: x[: length + 1], jax.device_get(states)),
            bool(self.terminated[number]),
            {name: team.actions for name, team in env.teams.items()},
            *({k: x[k][:length] for k in env.names if k in x} for x in steps),
        )

    def __repr__(self) -> str:
        return f"Episodes(length={self.length!s})"


def rollout(
    env: Environment,
    policies: PoliciesLike,
    episodes: int = 1,
    seed: checks.Seed = 0,
    *,
    horizon: int | None = None,
) -> Episodes:
    """Record the episodes that `evaluate` would score.

    Args:
        env: Any environment.
        policies: As for `evaluate`. In a `MarkovGame`, a policy may be an array.
        episodes: How many.
        seed: Which: a whole number, or a JAX key.
        horizon: The most steps. By default the environment's, and 400 in a two-player game.

    Returns:
        The `states`, `observations`, `actions` and `rewards`, which lead with `[episode, step]`,
        and each episode's `length`. With several teams, all but `states` are dictionaries by team.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> played = jm.rollout(jm.make("pursuit", agents=3, horizon=2), "random")
        >>> played.actions.shape, played.states.pursuers.shape
        ((1, 2, 3), (1, 3, 3, 2))
    """
    if horizon is not None:
        checks.check_count("horizon", horizon)
    teams = as_teams(env)
    args = teams, checked_policies(teams, policies), evaluation_key(episodes, seed)
    with current_code(
        args, lambda: [trace_afresh(_record, *args, episodes=episodes, horizon=horizon)]
    ):
        check_memory("the episodes", _record.eval_shape(*args, episodes, horizon), _FEWER)
        return Episodes(teams, args[1], *_record(*args, episodes, horizon))


def trajectories(
    env: Environment, policy: PoliciesLike, episodes: int = 1, seed: checks.Seed = 0
) -> dict[str, Array]:
    """The positions in the pursuit's or the chase's episodes: the start, and then every step.

    They are the episodes that `evaluate` scores. The frame that ends an episode repeats.

    Args:
        env: The pursuit or the chase. `rollout` records any environment.
        policy: As for `evaluate`.
        episodes: How many.
        seed: Which: a whole number, or a JAX key.

    Returns:
        `pursuers` as `[episode, step, agent, 2]` and `target` as `[episode, step, 2]`. The pursuit
        adds `collided`, and any `obstacles`, with NaN for those that an episode did not draw.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.trajectories(jm.make("pursuit", agents=3, horizon=2), "random")["target"].shape
        (1, 3, 2)
    """
    if (frame := getattr(env, "trajectory_frame", None)) is None:
        raise ValueError(
            f"a {type(env).__name__} has no trajectories, as the pursuit has; jm.rollout records"
            " the episodes of any environment"
        )
    return jax.vmap(jax.vmap(frame))(rollout(env, policy, episodes, seed).states)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _record(
    env: Teams,
    policies: Mapping[str, Frozen],
    key: Key[Array, ""],
    episodes: int,
    horizon: int | None,
) -> tuple[PyTree, PyTree, PyTree, Int[Array, "episodes"], Bool[Array, "episodes"]]:
    def watch(frame: Frame) -> tuple[PyTree, PyTree, PyTree]:
        return frame.state, env.in_own_form(frame.actions), env.in_own_form(frame.rewards)

    outcome, first, (later, actions, rewards) = play(env, policies, key, episodes, watch, horizon)
    states = jax.tree.map(lambda x, y: jnp.concatenate([x[:, None], y], 1), first[0], later)
    return states, actions, rewards, outcome.length, outcome.terminated


@jax.jit
def _decisions(
    env: Teams,
    policies: Mapping[str, Frozen],
    states: PyTree,
    actions: Mapping[str, Int[Array, "steps _agents"]],
) -> tuple[dict[str, Bool[Array, "steps _agents"]], dict[str, Float[Array, "steps _actions"]]]:
    """Go through an episode again, for who was alive and what each lone agent drew from."""
    lone = {name: team for name, team in env.teams.items() if team.agents == 1}

    def step(memory: dict[str, PyTree], played: tuple[PyTree, Actions]) -> tuple[PyTree, PyTree]:
        views, memory, probabilities = env.observe(played[0]), dict(memory), {}
        for name, team in lone.items():
            view = views[name]._replace(global_features=None, memory=memory.get(name))
            decision = decide(env, team, policy := policies[name], view)
            probabilities[name] = as_probabilities(decision, team.actions)[0]
            if isinstance(policy, Policy):
                memory[name] = policy.remember(view, played[1][name])
        alive = {
            name: jnp.ones(len(played[1][name]), bool) if view.alive is None else view.alive
            for name, view in views.items()
        }
        return memory, (alive, probabilities)

    return jax.lax.scan(step, initial_memory(env, policies), (states, actions))[1]


@jax.jit
def _observe(env: Teams, states: PyTree) -> PyTree:
    def observe(state: PyTree) -> PyTree:
        return env.in_own_form({name: x.observation for name, x in env.observe(state).items()})

    return jax.vmap(jax.vmap(observe))(states)
