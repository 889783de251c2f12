"""JaxMARL's environments as ours: a swarm if they have one team, and otherwise a `TeamEnv`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step, TeamSpec, View
from jaxmarl_minimax.core.pytree import assign, derived, frozen, in_any_run, static, untraced
from jaxmarl_minimax.core.recipe import Recipe
from jaxmarl_minimax.interop import jaxmarl_options
from jaxmarl_minimax.interop import jaxmarl_rules as rules
from jaxmarl_minimax.interop.extras import require
from jaxmarl_minimax.interop.jaxmarl_checks import check_suitable
from jaxmarl_minimax.interop.jaxmarl_options import Options
from jaxmarl_minimax.interop.jaxmarl_rules import Env
from jaxmarl_minimax.interop.jaxmarl_teams import Roster, roster_of

PREFIX = "jaxmarl:"


class State(NamedTuple):
    """JaxMARL's state, and what it gave with it. `terminated` is in the order of its agents."""

    inner: PyTree
    observations: dict[str, Float[Array, "_members _features"]]
    legal: dict[str, Bool[Array, "_members _actions"]]
    world_state: Float[Array, "world"] | None
    step: Int[Array, ""]
    terminated: Bool[Array, "agents"]


@frozen
class _Adapter:
    """A JaxMARL environment with discrete actions.

    JaxMARL has one `done` for both kinds of ending. One that only the time limit brings about is a
    truncation, and any other a termination, which lasts for the rest of the episode.

    Attributes:
        source: The environment, or the name that `jaxmarl.make` knows it by.
        horizon: The most steps in an episode. By default it follows from the time limit.
        options: For `jaxmarl.make`.
    """

    source: "Env | str" = static()
    horizon: int = static(default=None)
    options: Options = static(default=None)
    roster: Roster = derived()
    recipe: Recipe | None = untraced(init=False)

    before_added = (("options", None),)
    may_be_nan = ()

    def __post_init__(self) -> None:
        source, options = self.source, Options.of(self.options)
        if self.horizon is not None:
            checks.check_count("horizon", self.horizon)
        with _opened(source, options) as env:
            longest = rules.longest_episode(env)
            if (horizon := self.horizon or longest) is None:
                raise ValueError("it has no max_steps, so give it a horizon")
            assign(self, horizon=horizon, options=options, roster=roster_of(env))
        if isinstance(source, str):
            # A horizon that follows from the time limit goes on following it when that changes.
            own = {"horizon": None if horizon == longest else horizon}
            unset = dict.fromkeys(jaxmarl_options.defaults_of(source))
            build = functools.partial(from_jaxmarl, source)
            assign(self, recipe=Recipe(PREFIX + source, unset | options | own, build))

    def reset(self, key: Key[Array, ""]) -> State:
        observations, inner = self._env.reset(key)
        nobody = jnp.zeros(len(self._env.agents), bool)
        return self._state(observations, inner, jnp.int32(0), nobody)

    def measure(self, state: State) -> dict[str, Bool[Array, ""]] | None:
        """In SMAX, who has won: the other side is dead, and theirs is not."""
        if (sides := rules.surviving_sides(self._env, state.inner)) is None:
            return None
        allies, enemies = sides
        theirs = {"enemy_win": enemies & ~allies} if len(self.roster) > 1 else {}
        return {"win": allies & ~enemies} | theirs

    def summarise(
        self, measured: Mapping[str, Bool[Array, "episodes steps"]] | None
    ) -> dict[str, Float[Array, ""]]:
        return {name: won.any(1).mean(dtype=float) for name, won in (measured or {}).items()}

    @property
    def _env(self) -> Env:
        source = self.source
        return jaxmarl_options.make(source, self.options) if isinstance(source, str) else source

    @property
    def _specs(self) -> dict[str, TeamSpec]:
        return {k: TeamSpec(len(x), rules.action_count(self._env, x[0])) for k, x in self.roster}

    def _views(self, state: State) -> dict[str, View]:
        views, world = {}, state.world_state
        for team, alive in self._by_team(~state.terminated).items():
            shared = None if world is None else jnp.broadcast_to(world, (len(alive), len(world)))
            views[team] = View(state.observations[team], state.legal.get(team), alive, shared)
        return views

    def _step(self, key: Key[Array, ""], state: State, actions: Mapping[str, Array]) -> Step:
        env, taken = self._env, state.step + 1
        named = {
            name: action
            for team, members in self.roster
            for name, action in zip(members, actions[team], strict=True)
        }
        outcome = rules.play(env, key, state.inner, named)
        out_of_time = outcome.over & (taken >= (rules.time_limit(env) or self.horizon))
        ended = outcome.done | outcome.over
        ended_anyway = functools.partial(rules.ended_anyway, env, key, state.inner, named, outcome)
        terminated = state.terminated | lax.cond(
            in_any_run(out_of_time),
            lambda: jnp.where(out_of_time, ended_anyway(), ended),
            lambda: ended,
        )
        inner = _typed_like(outcome.state, state.inner)
        return Step(
            self._state(outcome.observations, inner, taken, terminated),
            {team: x[:, 0] for team, x in self._stacked(outcome.rewards, float).items()},
            self._by_team(terminated),
            out_of_time | (taken >= self.horizon),
        )

    def _state(
        self,
        observations: PyTree,
        inner: PyTree,
        step: Int[Array, ""],
        terminated: Bool[Array, "agents"],
    ) -> State:
        masks = rules.legal_masks(self._env, inner)
        world = observations.get("world_state") if isinstance(observations, Mapping) else None
        return State(
            inner,
            self._stacked(observations, float),
            {} if masks is None else self._stacked(masks, bool),
            None if world is None else _flat(world, float),
            step,
            terminated,
        )

    def _stacked(self, by_agent: PyTree, dtype: type) -> dict[str, Array]:
        """For each team, a flat row for each agent."""
        return {k: jnp.stack([_flat(by_agent[name], dtype) for name in x]) for k, x in self.roster}

    def _by_team(self, flags: Bool[Array, "agents"]) -> dict[str, Bool[Array, "_members"]]:
        place = list(self._env.agents).index
        return {team: jnp.stack([flags[place(name)] for name in x]) for team, x in self.roster}


@frozen
class JaxMARLTeams(_Adapter):
    """A JaxMARL environment as a `TeamEnv`."""

    @property
    def teams(self) -> dict[str, TeamSpec]:
        return self._specs

    def observe(self, state: State) -> dict[str, View]:
        return self._views(state)

    def step(
        self, key: Key[Array, ""], state: State, actions: Mapping[str, Int[Array, "_members"]]
    ) -> Step:
        return self._step(key, state, actions)


@frozen
class JaxMARLSwarm(_Adapter):
    """A JaxMARL environment as a `SwarmEnv`: all its agents are one team."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.roster) > 1:
            raise ValueError(
                f"this environment has the teams {', '.join(self._specs)}, so it is not a swarm;"
                " from_jaxmarl adapts it"
            )

    @property
    def actions(self) -> int:
        return self._specs[self._team].actions

    def observe(self, state: State) -> Float[Array, "agents features"]:
        return self._view(state).observation

    def legal(self, state: State) -> Bool[Array, "agents actions"] | None:
        return self._view(state).legal

    def live_agents(self, state: State) -> Bool[Array, "agents"]:
        return ~state.terminated

    def global_features(self, state: State) -> Float[Array, "agents world"] | None:
        return self._view(state).global_features

    def step(self, key: Key[Array, ""], state: State, actions: Int[Array, "agents"]) -> Step:
        step = self._step(key, state, {self._team: actions})
        return step._replace(reward=step.reward[self._team], terminated=step.state.terminated)

    @property
    def _team(self) -> str:
        return self.roster[0][0]

    def _view(self, state: State) -> View:
        return self._views(state)[self._team]


def from_jaxmarl(
    source: "Env | str", horizon: int | None = None, **options: object
) -> JaxMARLSwarm | JaxMARLTeams:
    """A JaxMARL environment as a `SwarmEnv`, or as a `TeamEnv` if it has several teams.

    Its actions must be discrete. JaxMARL has one `done` for both kinds of ending: one that only the
    time limit brings about becomes a truncation, and any other a termination. It needs the extra
    `jaxmarl`.

    Args:
        source: The environment, or the name that `jaxmarl.make` knows it by.
        horizon: The most steps in an episode. By default it follows from the time limit.
        **options: For `jaxmarl.make`. SMAX's `scenario` and Overcooked's `layout` may be names.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.from_jaxmarl("MPE_simple_spread_v3").actions
        5
    """
    with _opened(source, chosen := Options.of(options)) as env:
        kind = JaxMARLSwarm if len(roster_of(env)) == 1 else JaxMARLTeams
    return kind(source, horizon, chosen)  # type: ignore[arg-type]


def builder(name: str) -> Callable[..., JaxMARLSwarm | JaxMARLTeams]:
    """`from_jaxmarl` for one name, with a signature that lists its options."""
    _check_registered(name)
    with _naming(name):
        options = "horizon", *jaxmarl_options.defaults_of(name)
    build, keyword = functools.partial(from_jaxmarl, name), inspect.Parameter.KEYWORD_ONLY
    signature = inspect.Signature([inspect.Parameter(x, keyword, default=None) for x in options])
    assign(build, __signature__=signature)
    return build


@contextlib.contextmanager
def _opened(source: "Env | str", options: Options) -> Iterator[Env]:
    """The environment, checked. Whatever fails inside is put down to it, by name."""
    if isinstance(source, str):
        _check_registered(source)
    elif isinstance(source, type) or not hasattr(source, "step_env"):
        raise ValueError(f"source must be a JaxMARL environment or its name, not {source!r}")
    elif options:
        raise ValueError(f"{', '.join(options)} can only be set for an environment given by name")
    name = source if isinstance(source, str) else type(source).__name__
    with _naming(name), jax.core.eval_context():
        env = jaxmarl_options.make(source, options) if isinstance(source, str) else source
        check_suitable(env)
        yield env


def _flat(entry: PyTree, dtype: type) -> Array:
    return jnp.concatenate([jnp.ravel(x).astype(dtype) for x in jax.tree.leaves(entry)])


def _typed_like(state: PyTree, earlier: PyTree) -> PyTree:
    """A loop needs one type of state, and a step may widen it in 64-bit mode."""
    return jax.tree.map(lambda new, old: jnp.asarray(new, jnp.asarray(old).dtype), state, earlier)


def _check_registered(name: str) -> None:
    checks.check_choice("JaxMARL environment", name, require("jaxmarl", "jaxmarl").registered_envs)


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """An environment that breaks JaxMARL's interface can fail in any way at all."""
    try:
        yield
    except Exception as error:
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        reason = next(iter(str(error).splitlines()), "")
        raise ValueError(f"{PREFIX}{name} cannot be used: {kind}{reason}") from error
