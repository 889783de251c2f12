"""Environments written as functions. Each is a pytree of settings, and never resets itself.

`TeamEnv` is the general case. `SwarmEnv` and `ZeroSumEnv` are short ways to write the common ones.
"""

import inspect
from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks


@runtime_checkable
class Network(Protocol):
    """A Flax module, or anything else with these two methods."""

    def init(self, key: Key[Array, ""], inputs: PyTree, /) -> PyTree: ...

    def apply(self, params: PyTree, inputs: PyTree, /) -> PyTree: ...


class Step(NamedTuple):
    """What an environment's `step` returns.

    Attributes:
        state: The next state.
        reward: One number in a `ZeroSumEnv`, and `[agents]` in a swarm. A `TeamEnv` gives either
            for each team, in a dictionary.
        terminated: Whether nothing follows, shaped likewise. One flag may stand for everyone.
        truncated: Whether play was only cut short, by a time limit say. A learner then still
            counts the value of `state`.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> step = jm.Step(state=3, reward=0.0, terminated=False, truncated=True)
        >>> bool(step.over), bool(step.all_terminated)
        (True, False)
    """

    state: PyTree
    reward: PyTree[Float[ArrayLike, "..."]]
    terminated: PyTree[Bool[ArrayLike, "..."]]
    truncated: Bool[ArrayLike, ""]

    @property
    def all_terminated(self) -> Bool[Array, ""]:
        """Whether every agent of every team has terminated."""
        return jnp.stack([jnp.all(flags) for flags in jax.tree.leaves(self.terminated)]).all()

    @property
    def over(self) -> Bool[Array, ""]:
        """Whether it is time for a new episode."""
        return self.all_terminated | self.truncated


class TeamSpec(NamedTuple):
    """One of a `TeamEnv`'s teams.

    Attributes:
        agents: How many agents it has.
        actions: How many actions each has.
        q_network: A Q-network that is made for its task, which the built-in learners then use.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> teams = {"guards": jm.TeamSpec(agents=2, actions=3), "thief": jm.TeamSpec(1, 3)}
    """

    agents: int
    actions: int
    q_network: Network | None = None


class View(NamedTuple):
    """What a team knows at one step. Every array leads with an axis of agents.

    Attributes:
        observation: Any pytree of arrays.
        legal: Each agent's legal actions, or None if all are.
        alive: Who is still playing, or None if all are. The dead's actions have no effect.
        global_features: For a centralised critic. Only training sees them.
        state: In a two-player game, its state, which both players know. The library sets it.
        memory: What a recurrent policy kept from the step before. The library sets it.

    Example:
        >>> import numpy as np, jaxmarl_minimax as jm
        >>> view = jm.View(np.zeros((2, 4)), alive=np.array([True, False]))
        >>> view.legal is None
        True
    """

    observation: PyTree
    legal: Bool[Array, "*agents actions"] | None = None
    alive: Bool[Array, "*agents"] | None = None
    global_features: PyTree = None
    state: PyTree = None
    memory: PyTree = None


@runtime_checkable
class TeamEnv(Protocol):
    """The protocol of the general environment: teams of agents that act at once.

    It is a pytree of settings with pure methods, and never resets itself. An episode is over when
    it is truncated, or when every agent has terminated. `check_env` tests one.

    It may have a `discount`, and the optional scoring and training methods of a `SwarmEnv`. If
    `adversarial` is true, the default learner is `PPO`, and the `evaluate` command scores against
    challengers.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Doors:
        ...     teams = {"guards": jm.TeamSpec(2, 3), "thief": jm.TeamSpec(1, 3)}
        ...     horizon = 1
        ...     def reset(self, key):
        ...         return jnp.zeros(())
        ...     def observe(self, state):
        ...         return {"guards": jm.View(jnp.eye(2)), "thief": jm.View(jnp.ones((1, 1)))}
        ...     def step(self, key, state, actions):
        ...         loot = jnp.where((actions["guards"] == actions["thief"]).any(), -1.0, 1.0)
        ...         rewards = {"guards": -loot, "thief": loot}
        ...         return jm.Step(state, rewards, jnp.bool(True), jnp.bool(False))
        >>> isinstance(Doors(), jm.TeamEnv)
        True
    """

    @property
    def teams(self) -> Mapping[str, TeamSpec]:
        """By name. An experiment's learner plays the first, unless it is told otherwise."""

    @property
    def horizon(self) -> int:
        """The most steps that an episode takes."""

    def reset(self, key: Key[Array, ""]) -> PyTree:
        """The state at the start of an episode."""

    def observe(self, state: PyTree) -> Mapping[str, View]:
        """What each team sees."""

    def step(
        self, key: Key[Array, ""], state: PyTree, actions: Mapping[str, Int[Array, "_agents"]]
    ) -> Step:
        """All agents act at once. Actions, rewards and `terminated` are `[agents]`, by team."""


@runtime_checkable
class SwarmEnv(Protocol):
    """The protocol of a swarm: one team of like agents.

    It is a pytree of settings with pure methods, and never resets itself. An episode is over when
    it is truncated, or when every agent has terminated. `check_env` tests one. These members are
    optional:

    - `legal(state)`: each agent's legal actions, as `[agents, actions]` booleans.
    - `live_agents(state)`: who is still playing. Without it, an agent that has terminated begins a
      new episode where it is.
    - `global_features(state)`: what a centralised critic sees, as a pytree of `[agents, ...]`.
    - `observation_scale`: what the built-in learners divide one agent's observation by.
    - `measure(state)` and `summarise(measured)`: scores of its own. The first gives a pytree for
      each step. The second takes those as `[episode, step]`, and gives a dictionary of scalars.
    - `merit(scores)`: the validation score, which is maximised. By default `scores["return"]`.
    - `for_training()`, `for_validation()`: lists of environments to train or validate in instead.
    - `for_scoring()`: an environment to take scores in instead.
    - `baselines(team)`: by name, policies that need no training.
    - `render(axes, state)`: draws a state, for `plots.animate`.

    Example:
        >>> import jax, jax.numpy as jnp, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Homing:
        ...     stride: float = 0.1
        ...     actions, horizon = 2, 20
        ...     def reset(self, key):
        ...         return jax.random.normal(key, (4,)), jnp.int32(0)
        ...     def observe(self, state):
        ...         return state[0][:, None]
        ...     def step(self, key, state, actions):
        ...         places, time = state[0] + self.stride * (2 * actions - 1), state[1] + 1
        ...         never = jnp.zeros(4, bool)
        ...         return jm.Step((places, time), -abs(places), never, time >= self.horizon)
        >>> isinstance(Homing(), jm.SwarmEnv)
        True
    """

    @property
    def actions(self) -> int:
        """How many actions each agent has."""

    @property
    def horizon(self) -> int:
        """The most steps that an episode takes."""

    def reset(self, key: Key[Array, ""]) -> PyTree:
        """The state at the start of an episode."""

    def observe(self, state: PyTree) -> PyTree:
        """What each agent sees: `[agents, features]`, or any pytree of `[agents, ...]`."""

    def step(self, key: Key[Array, ""], state: PyTree, actions: Int[Array, "agents"]) -> Step:
        """All agents act at once. `reward` and `terminated` are `[agents]`."""


@runtime_checkable
class ZeroSumEnv(Protocol):
    """The protocol of a two-player zero-sum game given by functions, whose state both players see.

    The column player pays the row player the reward. It is a pytree of settings with pure methods,
    and never resets itself. `check_env` tests one. An optional `for_training()` gives a list with
    one environment to train in instead. To be solved exactly, it must also be a `NumberedGame`.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Tug:
        ...     discount: float = 0.9
        ...     def reset(self, key):
        ...         return jnp.zeros(())
        ...     def observe(self, place):
        ...         return place[None]
        ...     def legal(self, place):
        ...         return jnp.ones(2, bool), jnp.ones(2, bool)
        ...     def step(self, key, place, row, col):
        ...         place += jnp.where(row == col, 1, -1)
        ...         return jm.Step(place, jnp.trunc(place / 3), abs(place) == 3, jnp.bool(False))
        >>> isinstance(Tug(), jm.ZeroSumEnv)
        True
    """

    @property
    def discount(self) -> float | Float[Array, ""]:
        """From 0 to 1."""

    def reset(self, key: Key[Array, ""]) -> PyTree:
        """The state at the start of a game."""

    def observe(self, state: PyTree) -> PyTree:
        """The state, as a network should see it: `[features]`, or any pytree."""

    def legal(self, state: PyTree) -> tuple[Bool[Array, "A"], Bool[Array, "B"]]:
        """Each side's legal actions."""

    def step(
        self, key: Key[Array, ""], state: PyTree, row: Int[Array, ""], col: Int[Array, ""]
    ) -> Step:
        """Both players act at once."""


def intended_protocol(env: object) -> type:
    """The protocol that `env` is written for, even if it lacks some members.

    A swarm may have `legal` and `discount` too, so the arguments of `step` come before those.
    """
    members = dir(env)
    if _step_takes(env, 4) and not _step_takes(env, 3):
        return ZeroSumEnv
    teams = getattr(env, "teams", None)
    if teams is not None and "actions" not in members:
        return TeamEnv
    if isinstance(teams, Mapping) and all(isinstance(x, TeamSpec) for x in teams.values()):
        return TeamEnv
    two_players = "legal" in members or ("discount" in members and "actions" not in members)
    only_swarm = _step_takes(env, 3) and not _step_takes(env, 4)
    return ZeroSumEnv if two_players and not only_swarm else SwarmEnv


def check_members(name: str, value: object, protocol: type) -> None:
    """Require a pytree that has every member of `protocol`."""
    if isinstance(value, type):
        raise ValueError(f"{name} must be an instance, such as {value.__name__}(), not the class")
    members = [member for member in dir(protocol) if not member.startswith("_")]
    if missing := [member for member in members if not hasattr(value, member)]:
        article = "an" if protocol.__name__[0] in "AEIOU" else "a"
        raise ValueError(
            f"{name} is a {type(value).__name__}: to be {article} {protocol.__name__}, it needs"
            f" {', '.join(missing)}"
        )
    checks.check_pytree(name, value)


def _step_takes(env: object, count: int) -> bool:
    try:
        inspect.signature(getattr(env, "step", None)).bind(*range(count))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True
