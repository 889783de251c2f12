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
    """What a step leads to.

    Attributes:
        state: The next state.
        reward: One number in a `ZeroSumEnv`, and `[agents]` in a swarm. A `TeamEnv` gives either
            for each team, in a dictionary.
        terminated: Whether nothing follows, shaped likewise. One flag may stand for everyone.
        truncated: Whether play was only cut short, by a time limit say. A learner then still
            counts the value of `state`.
    """

    state: PyTree
    reward: PyTree[Float[ArrayLike, "..."]]
    terminated: PyTree[Bool[ArrayLike, "..."]]
    truncated: Bool[ArrayLike, ""]

    @property
    def all_terminated(self) -> Bool[Array, ""]:
        return jnp.stack([jnp.all(flags) for flags in jax.tree.leaves(self.terminated)]).all()

    @property
    def over(self) -> Bool[Array, ""]:
        """Whether it is time for a new episode."""
        return self.all_terminated | self.truncated


class TeamSpec(NamedTuple):
    """A team's size, its agents' number of actions, and any Q-network that is made for its task."""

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
    """

    observation: PyTree
    legal: Bool[Array, "*agents actions"] | None = None
    alive: Bool[Array, "*agents"] | None = None
    global_features: PyTree = None
    state: PyTree = None
    memory: PyTree = None


@runtime_checkable
class TeamEnv(Protocol):
    """Teams of agents that act at once. An episode is over when every agent has terminated."""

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
        """All agents act at once."""


@runtime_checkable
class SwarmEnv(Protocol):
    """One team of like agents. An episode is over when all have terminated."""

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
        """All agents act at once."""


@runtime_checkable
class ZeroSumEnv(Protocol):
    """Two players who both see the state. The column player pays the row player the reward."""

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
        raise ValueError(
            f"{name} is a {type(value).__name__}: to be a {protocol.__name__}, it needs"
            f" {', '.join(missing)}"
        )
    checks.check_pytree(name, value)


def _step_takes(env: object, count: int) -> bool:
    try:
        inspect.signature(getattr(env, "step", None)).bind(*range(count))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True
