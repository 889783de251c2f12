"""The check that tells you what your own environment gets wrong."""

import contextlib
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Team
from jaxmarl_minimax.core.environment import (
    Step,
    TeamEnv,
    TeamSpec,
    View,
    ZeroSumEnv,
    check_members,
    intended_protocol,
)
from jaxmarl_minimax.core.numbered import NumberedGame
from jaxmarl_minimax.core.pytree import by_path
from jaxmarl_minimax.envs.teams import Environment, Teams, as_teams
from jaxmarl_minimax.solvers.gauss_seidel.driver import check_solvable

_PARALLEL = 8
_TWO_PLAYER_STEPS = 200
_MOST_CHECKED_STATES = 2**25


def check_env(env: Environment) -> None:
    """Play a `TeamEnv`, `SwarmEnv` or `ZeroSumEnv` at random, and name its first fault.

    It plays under `jit` and `vmap`, and finds a missing member, code that cannot be traced, a wrong
    shape or dtype, a state that changes type, NaN, an episode past the horizon, and randomness that
    does not come from the key. A `NumberedGame`'s listed outcomes are compared with the play.

    Args:
        env: What to check.

    Raises:
        ValueError: At that fault.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Draft:
        ...     actions, horizon = 2, 20
        >>> jm.check_env(Draft())
        Traceback (most recent call last):
        ValueError: env is a Draft: to be a SwarmEnv, it needs observe, reset, step
    """
    check_members("env", env, protocol := intended_protocol(env))
    keys = jax.random.split(jax.random.key(0), _PARALLEL)
    states = _call(env, "reset", keys)
    _call(env, "observe", states)
    teams = _checked_sizes(env, protocol)
    rng, going = np.random.default_rng(0), np.ones(_PARALLEL, bool)
    played = []
    for _ in range(_TWO_PLAYER_STEPS if teams.two_player else teams.horizon):
        _check_observations(env, protocol, states, going)
        views = _batched(teams, "observe", states)
        actions = {name: _any_legal(rng, x, views[name]) for name, x in teams.teams.items()}
        own = jax.vmap(teams.in_own_form)(actions)
        keys = jax.random.split(keys[0], _PARALLEL)
        args = keys, states, *((own["row"], own["col"]) if teams.two_player else [own])
        step = _call(env, "step", *args)
        _check_step(teams, protocol, step, states, going)
        played.append((args[1:], step, going.copy()))
        step = _batched(teams, "step", keys, states, actions)
        going &= ~np.asarray(jax.vmap(lambda step: step.over)(step))
        states = step.state
        if not going.any():
            break
    if going.any() and not teams.two_player:
        raise ValueError(
            f"an episode went past the horizon of {teams.horizon}: set truncated there"
        )
    if isinstance(env, NumberedGame) and env.state_count <= _MOST_CHECKED_STATES:
        check_solvable(env, traced=False)
        _check_listed(env, played)
    for name, inputs in (("reset", [keys]), ("observe", [states]), ("step", args)):
        _check_pure(env, name, *inputs)


@contextlib.contextmanager
def naming(method: str) -> Iterator[None]:
    """A user's code can fail in any way at all."""
    try:
        yield
    except Exception as error:
        reason = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        raise ValueError(
            f"{method} fails under jit and vmap, where every field not marked static is traced."
            f" {reason}"
        ) from error


def check_alike(method: str, before: PyTree, after: PyTree, hint: str) -> None:
    if len({jax.tree.structure(before), jax.tree.structure(after)}) > 1:
        raise ValueError(f"{method} must return the same structure of pytree that it was given")
    for (name, old), new in zip(by_path(before).items(), jax.tree.leaves(after), strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise ValueError(
                f"{method} changes {name or 'its first argument'} from {old.dtype}{list(old.shape)}"
                f" to {new.dtype}{list(new.shape)}. {hint}"
            )


def check_finite(
    name: str, tree: PyTree, where: Bool[np.ndarray, "n"] | slice = slice(None)
) -> None:
    if not all(np.isfinite(np.atleast_1d(x)[where]).all() for x in jax.tree.leaves(tree)):
        raise ValueError(f"{name} must be finite, but play reached NaN or infinity")


def _checked_sizes(env: PyTree, protocol: type) -> Teams:
    if protocol is TeamEnv:
        specs = env.teams.values() if isinstance(env.teams, dict) else [None]
        if not specs or not all(isinstance(spec, TeamSpec) for spec in specs):
            raise ValueError("teams must be a dictionary from names to TeamSpec(agents, actions)")
    teams = as_teams(env)
    if teams.discount is not None:
        checks.check_number("discount", teams.discount, 0, 1)
    if not teams.two_player:
        checks.check_count("horizon", teams.horizon)
        for team in teams.teams.values():
            checks.check_count("agents", team.agents)
            checks.check_count("actions", team.actions)
    return teams


def _check_observations(
    env: PyTree, protocol: type, states: PyTree, going: Bool[np.ndarray, "n"]
) -> None:
    seen = _call(env, "observe", states)
    check_finite("the observation", seen, going)
    two_players = protocol is ZeroSumEnv
    if isinstance(seen, jax.Array) and seen.ndim < 3 - two_players:
        axes = "[features]" if two_players else "[agents, features]"
        raise ValueError(f"observe must return {axes}, not shape {seen.shape[1:]}")
    for mask in map(np.asarray, _call(env, "legal", states) if two_players else ()):
        if mask.dtype != bool or mask.ndim != 2 or not mask[going].any(1).all():
            raise ValueError("legal must return two boolean vectors, each with a legal action")


def _any_legal(rng: np.random.Generator, team: Team, view: View) -> Int[np.ndarray, "n agents"]:
    noise = rng.random((_PARALLEL, team.agents, team.actions))
    return (
        (noise + (0 if view.legal is None else np.asarray(view.legal))).argmax(-1).astype(np.int32)
    )


def _check_step(
    teams: Teams, protocol: type, step: object, states: PyTree, going: Bool[np.ndarray, "n"]
) -> None:
    """`Teams` checks the shapes of a `TeamEnv`'s, where one number may stand for a team's."""
    if not isinstance(step, Step):
        raise ValueError("step must return a Step(state, reward, terminated, truncated)")
    check_alike("step", states, step.state, "Give each field of the state a dtype in reset")
    agents = None if protocol is TeamEnv else () if teams.two_player else (teams.agents,)
    for name, shape, kind in (
        ("reward", agents, np.floating),
        ("terminated", agents, np.bool),
        ("truncated", (), np.bool),
    ):
        for array in jax.tree.leaves(getattr(step, name)):
            wanted = array.shape[1:] if shape is None else shape
            if array.shape[1:] != wanted or not jnp.issubdtype(array.dtype, kind):
                raise ValueError(
                    f"step's {name} must be {kind.__name__} with shape {wanted},"
                    f" not {array.dtype} with shape {array.shape[1:]}"
                )
    check_finite("the reward", step.reward, going)


def _check_listed(game: NumberedGame, played: list[tuple[PyTree, Step, np.ndarray]]) -> None:
    """What `reset` and `step` drew must have a chance, or the solvers would solve another game."""
    (starts, *_), _, _ = played[0]
    if not (np.asarray(_call(game, "start_probability", starts)) > 0).all():
        raise ValueError("reset gave a state whose start_probability is 0")
    moves, steps, going = jax.tree.map(lambda *x: np.concatenate(x), *played)
    if (unlisted := going & ~np.asarray(_are_listed(game, steps, *moves))).any():
        state, row, col = jax.tree.map(lambda x: x[unlisted][0].tolist(), moves)
        raise ValueError(
            f"in state {state}, after actions {row} and {col}, step gave a reward or a next state"
            " that is not among the outcomes"
        )


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0, 0, 0))
def _are_listed(game: NumberedGame, step: Step, *move: PyTree) -> Bool[jax.Array, ""]:
    def matches(listed: Step) -> Bool[jax.Array, ""]:
        paid = jnp.isclose(listed.reward, step.reward, atol=0)
        follows = jnp.equal(game.number(listed.state), game.number(step.state)) | step.terminated
        return follows & (listed.terminated == step.terminated) & paid

    return jnp.stack([jnp.greater(prob, 0) & matches(x) for prob, x in game.outcomes(*move)]).any()


def _call(env: PyTree, method: str, *args: PyTree) -> PyTree:
    with naming(method):
        return _batched(env, method, *args)


@jax.jit(static_argnames="method")
def _batched(env: PyTree, method: str, *args: PyTree) -> PyTree:
    return jax.vmap(getattr(env, method))(*args)


def _check_pure(env: PyTree, method: str, *args: PyTree) -> None:
    """Randomness or state from outside JAX would be frozen at its first value by `jit`."""
    first, second = (jax.tree.leaves(jax.vmap(getattr(env, method))(*args)) for _ in range(2))
    for one, other in zip(first, second, strict=True):
        if not ((one == other) | (one != one)).all():
            raise ValueError(f"{method} is not pure: take all its randomness from the key")
