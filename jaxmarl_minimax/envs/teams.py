"""Any environment as teams, which is the one form that the rollout loop knows."""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Team
from jaxmarl_minimax.core.environment import (
    Step,
    SwarmEnv,
    TeamEnv,
    TeamSpec,
    View,
    ZeroSumEnv,
    check_members,
    intended_protocol,
)
from jaxmarl_minimax.core.pytree import Number, frozen
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.views import Mirrored, Tabulated
from jaxmarl_minimax.solvers.certificate import Side

Environment = MarkovGame | ZeroSumEnv | SwarmEnv | TeamEnv
Actions = Mapping[str, Int[Array, "_agents"]]
Scores = dict[str, Float[Array, ""]]

SIDES: tuple[Side, Side] = "row", "col"
_SWARM = "agents"
_TWO_PLAYER_HORIZON = 400


@frozen
class Teams:
    """A `TeamEnv`, with a reward and a flag for every agent, and with every optional member."""

    env: PyTree

    two_player = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.env.teams)

    @property
    def teams(self) -> dict[str, Team]:
        specs: Mapping[str, TeamSpec] = self.env.teams
        return {name: Team(name, *spec, self.discount) for name, spec in specs.items()}

    @property
    def agents(self) -> int:
        return sum(team.agents for team in self.teams.values())

    @property
    def horizon(self) -> int:
        return self.env.horizon

    @property
    def discount(self) -> Number | None:
        return getattr(self.env, "discount", None)

    @property
    def adversarial(self) -> bool:
        """Whether the teams' interests are opposed, so a policy is scored by its worst case."""
        return self.two_player or getattr(self.env, "adversarial", False)

    def reset(self, key: Key[Array, ""]) -> PyTree:
        return self.env.reset(key)

    def observe(self, state: PyTree) -> dict[str, View]:
        views = self._by_name("observe", self._observe(state))
        return {name: _checked_view(team, views[name]) for name, team in self.teams.items()}

    def step(self, key: Key[Array, ""], state: PyTree, actions: Actions) -> Step:
        step = self._step(key, state, actions)
        terminated = step.terminated
        if not isinstance(terminated, Mapping):
            terminated = dict.fromkeys(self.names, terminated)
        reward = self._per_agent("reward", step.reward, float)
        terminated = self._per_agent("terminated", terminated, bool)
        return Step(step.state, reward, terminated, jnp.asarray(step.truncated, bool))

    def ask(self, script: Callable[[PyTree], ArrayLike], view: View) -> Array:
        """What a policy that is a plain function decides. It takes this kind's own input."""
        return jnp.asarray(script(view))

    def in_own_form(self, by_team: Mapping[str, PyTree]) -> PyTree:
        """Arrays over each team's agents, as this kind of environment would give them."""
        return dict(by_team)

    def of_team(self, recorded: PyTree, name: str) -> Array:
        """Undo `in_own_form`, for one team's array after any leading axes."""
        return recorded[name]

    @property
    def source(self) -> PyTree:
        """What `as_teams` was given."""
        return self.env.game if isinstance(self.env, Tabulated) else self.env

    def for_training(self) -> list["Teams"]:
        """The environments to train in, side by side."""
        return [type(self)(env) for env in self._hook("for_training", [self.env])]

    def with_exploring_starts(self, share: Number | None) -> "Teams":
        """This share of episodes starts in any state, if the environment can list them."""
        if share is None:
            return self
        return type(self)(self._hook("with_exploring_starts", self.env, share))

    def for_validation(self) -> list["Teams"]:
        """The environments whose mean `validation_score` is maximised."""
        return [type(self)(env) for env in self._hook("for_validation", [self.env])]

    def for_scoring(self) -> "Teams":
        """The environment that scores are taken in, which may keep a record in its state."""
        return type(self)(self._hook("for_scoring", self.env))

    def measure(self, state: PyTree) -> PyTree:
        """What `summarise` needs of each step."""
        return self._hook("measure", None, state) if hasattr(self.env, "summarise") else None

    def summarise(self, measured: PyTree) -> Scores:
        """The environment's own scores, from measurements as `[episode, step]`."""
        return self._hook("summarise", {}, measured)

    def validation_score(self, scores: Scores) -> Float[Array, ""]:
        """The first team's: the environment's `merit`, or else the return."""
        return self._hook("merit", scores["return"], scores)

    def baselines(self, team: str) -> dict[str, Callable[[PyTree], ArrayLike]]:
        """By name, the team's policies that need no training."""
        return self._hook("baselines", {}, team)

    def _hook[T](self, name: str, default: T, *args: PyTree) -> T:
        method = getattr(self.env, name, None)
        return method(*args) if callable(method) else default

    def _observe(self, state: PyTree) -> Mapping[str, View]:
        return self.env.observe(state)

    def _step(self, key: Key[Array, ""], state: PyTree, actions: Actions) -> Step:
        return _checked_step(self.env.step(key, state, dict(actions)))

    def _by_name[T](self, what: str, entries: Mapping[str, T]) -> Mapping[str, T]:
        if not isinstance(entries, Mapping) or set(entries) != set(self.names):
            raise ValueError(f"{what} must give a dictionary of {', '.join(self.names)}")
        return entries

    def _per_agent(self, what: str, given: PyTree, dtype: type) -> dict[str, Array]:
        given, arrays = self._by_name(f"step's {what}", given), {}
        for name, team in self.teams.items():
            array = jnp.asarray(given[name], dtype)
            if array.ndim:
                checks.check_shape(f"step's {what} for {name}", array, (team.agents,), "[agents]")
            arrays[name] = jnp.broadcast_to(array, team.agents)
        return arrays


@frozen
class Swarm(Teams):
    """A `SwarmEnv`, as one team."""

    @property
    def names(self) -> tuple[str, ...]:
        return (_SWARM,)

    @property
    def teams(self) -> dict[str, Team]:
        network, scale = (getattr(self.env, x, None) for x in ("q_network", "observation_scale"))
        team = Team(_SWARM, self.agents, self.env.actions, network, observation_scale=scale)
        return {_SWARM: team}

    @functools.cached_property
    def agents(self) -> int:
        observations = jax.tree.leaves(
            jax.eval_shape(lambda x: x.observe(x.reset(jax.random.key(0))), self.env)
        )
        if not observations or not observations[0].shape:
            raise ValueError("observe must return [agents, features], or a pytree of [agents, ...]")
        return len(observations[0])

    @property
    def discount(self) -> None:
        return None

    def ask(self, script: Callable[[PyTree], ArrayLike], view: View) -> Array:
        return jnp.asarray(script(view.observation))

    def in_own_form(self, by_team: Mapping[str, PyTree]) -> PyTree:
        return by_team[_SWARM]

    def of_team(self, recorded: PyTree, name: str) -> Array:
        return recorded

    def _observe(self, state: PyTree) -> Mapping[str, View]:
        optional = (self._hook(x, None, state) for x in ("legal", "live_agents", "global_features"))
        return {_SWARM: View(self.env.observe(state), *optional)}

    def _step(self, key: Key[Array, ""], state: PyTree, actions: Actions) -> Step:
        step = _checked_step(self.env.step(key, state, actions[_SWARM]))
        return step._replace(reward={_SWARM: step.reward})


@frozen
class TwoPlayer(Teams):
    """A `ZeroSumEnv`, as two teams of one. Only its scored episodes have a horizon."""

    two_player = True

    @property
    def names(self) -> tuple[str, ...]:
        return SIDES

    @property
    def teams(self) -> dict[str, Team]:
        sides = zip(SIDES, action_counts(self.env), (self.env, Mirrored(self.env)), strict=True)
        return {name: Team(name, 1, count, None, self.discount, x) for name, count, x in sides}

    @property
    def horizon(self) -> int:
        return _TWO_PLAYER_HORIZON

    def ask(self, script: Callable[[PyTree], ArrayLike], view: View) -> Array:
        return jnp.asarray(script(jax.tree.map(lambda x: x[0], view.state)))[None]

    def in_own_form(self, by_team: Mapping[str, PyTree]) -> PyTree:
        return jax.tree.map(lambda x: x[0], dict(by_team))

    def of_team(self, recorded: PyTree, name: str) -> Array:
        return recorded[name][..., None]

    def _observe(self, state: PyTree) -> Mapping[str, View]:
        states = jax.tree.map(lambda x: jnp.asarray(x)[None], state)
        return {name: team.view_of(states) for name, team in self.teams.items()}

    def _step(self, key: Key[Array, ""], state: PyTree, actions: Actions) -> Step:
        step = _checked_step(self.env.step(key, state, actions["row"][0], actions["col"][0]))
        checks.check_shape("step's reward", step.reward, (), "[]")
        reward = jnp.asarray(step.reward, float)
        return step._replace(reward={"row": reward, "col": -reward})


_ADAPTERS: dict[type, type[Teams]] = {TeamEnv: Teams, SwarmEnv: Swarm, ZeroSumEnv: TwoPlayer}


def as_teams(env: Environment) -> Teams:
    """Any environment as teams. It names what an incomplete one lacks."""
    if isinstance(env, MarkovGame):
        return TwoPlayer(Tabulated.of(env))
    if not hasattr(env, "reset") and not hasattr(env, "step"):
        raise ValueError(
            "env must be a MarkovGame, such as make('soccer'), or have the methods of a TeamEnv, a"
            f" SwarmEnv or a ZeroSumEnv, not {env!r}"
        )
    check_members("env", env, protocol := intended_protocol(env))
    return _ADAPTERS[protocol](env)


def team_names(env: Environment) -> tuple[str, ...]:
    """What `as_teams` would call them, without preparing a Markov game's simulator."""
    return SIDES if isinstance(env, MarkovGame) else as_teams(env).names


def action_counts(env: ZeroSumEnv) -> tuple[int, int]:
    row, col = jax.eval_shape(lambda x: x.legal(x.reset(jax.random.key(0))), env)
    return len(row), len(col)


def _checked_step(step: object) -> Step:
    if not isinstance(step, Step):
        raise ValueError("step must return a Step(state, reward, terminated, truncated)")
    return step


def _checked_view(team: Team, view: object) -> View:
    """An agent with no legal action, as the dead may be, is allowed any."""
    if not isinstance(view, View):
        raise ValueError(f"observe must give a View for {team.name}, not a {type(view).__name__}")
    for name, part in view._asdict().items():
        for shape in map(jnp.shape, jax.tree.leaves(part)):
            if shape[:1] != (team.agents,):
                raise ValueError(
                    f"{name} for {team.name} must lead with an axis of its {team.agents} agents,"
                    f" and has shape {shape}"
                )
    if view.alive is not None:
        checks.check_shape(f"alive for {team.name}", view.alive, (team.agents,), "[agents]")
        view = view._replace(alive=jnp.asarray(view.alive, bool))
    if view.legal is None:
        return view
    shape, legal = (team.agents, team.actions), jnp.asarray(view.legal, bool)
    checks.check_shape(f"legal for {team.name}", legal, shape, "[agents, actions]")
    return view._replace(legal=legal | ~legal.any(-1, keepdims=True))
