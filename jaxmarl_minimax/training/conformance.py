"""Checks that tell you what your own environment or learner gets wrong."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step, SwarmEnv, ZeroSumEnv, refuse_masked_swarm
from jaxmarl_minimax.core.pytree import by_path
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.kernels import obstacles
from jaxmarl_minimax.learners.tabular.player import Learner, Seat, Transition
from jaxmarl_minimax.solvers.response import as_policy
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.train import train

_WORLDS = 8
_TWO_PLAYER_STEPS = 200


def check_env(env: Any) -> None:
    """Play a `SwarmEnv` or `ZeroSumEnv` at random, and raise a `ValueError` at its first fault."""
    refuse_masked_swarm(env)
    two_players = callable(getattr(env, "legal", None)) or (
        hasattr(env, "discount") and not hasattr(env, "actions")
    )
    _check_members(env, ZeroSumEnv if two_players else SwarmEnv)
    if two_players:
        checks.check_number("discount", env.discount, 0, 1)
    else:
        checks.check_count("actions", env.actions)
        checks.check_count("horizon", env.horizon)

    keys = jax.random.split(jax.random.key(0), _WORLDS)
    states = _call(env, "reset", keys)
    rng, going = np.random.default_rng(0), np.ones(_WORLDS, bool)
    for _ in range(_TWO_PLAYER_STEPS if two_players else env.horizon):
        seen = np.asarray(_call(env, "observe", states))
        axes = "[features]" if two_players else "[agents, features]"
        if seen.ndim != 3 - two_players:
            raise ValueError(f"observe must return {axes}, not shape {seen.shape[1:]}")
        _check_finite("the observation", seen[going])
        agents = () if two_players else seen.shape[1:2]
        if two_players:
            actions = [_any_legal(rng, mask, going) for mask in _call(env, "legal", states)]
        else:
            actions = [rng.integers(env.actions, size=(_WORLDS, *agents), dtype=np.int32)]
        keys = jax.random.split(keys[0], _WORLDS)
        step = _call(env, "step", keys, states, *actions)
        _check_step(step, states, agents)
        _check_finite("the reward", np.asarray(step.reward)[going])
        going &= ~np.asarray(step.terminated).reshape(_WORLDS, -1).all(1) & ~np.asarray(
            step.truncated
        )
        states = step.state
        if not going.any():
            break
    if going.any() and not two_players:
        raise ValueError(f"an episode went past the horizon of {env.horizon}: set truncated there")
    for name, args in (
        ("reset", [keys]),
        ("observe", [states]),
        ("step", [keys, states, *actions]),
    ):
        _check_pure(env, name, *args)


def check_learner(learner: Any) -> None:
    """Train a tabular `Learner` on a small game, and raise a `ValueError` at its first fault.

    A learner that is sound, but uses an operation that keeps it off the fast path, gets a warning.
    """
    _check_members(learner, Learner)
    game = random_game(0, states=6, rows=3, cols=4, illegal=0.3)
    seat, key, clock = Seat.pair(game)[0], jax.random.key(0), Clock(jnp.int32(0), jnp.int32(1))
    with _naming("init"):
        tables = jax.jit(type(learner).init)(learner, key, seat)
    zero = jnp.int32(0)
    played = Transition(zero, zero, zero, game.discount, game.discount, zero)
    with _naming("update"), jax.enable_x64(True):
        updated = jax.eval_shape(learner.update, tables, seat, played, clock)
    _check_alike("update", tables, updated, "Training traces it with 64-bit types on")

    def check(tables: Any) -> None:
        with _naming("behaviour"):
            states = jnp.arange(len(game.initial), dtype=jnp.int32)
            odds = jax.vmap(lambda state: learner.behaviour(tables, seat, state, clock))(states)
        with _naming("policy"):
            policy = learner.policy(tables, seat)
        with _naming("values"):
            values = learner.values(tables)
        for name, table in (("behaviour", odds), ("policy", policy)):
            checks.check_shape(name, table, seat.legal.shape, "[S, A], over all states,")
            as_policy(name, table, seat.legal)
        checks.check_shape("values", values, game.initial.shape, "[S]")
        _check_finite("values", np.asarray(values))

    check(tables)
    with _naming("training"):
        experiment = Experiment(game, learner, "random")
        run = train(key, experiment, 1000, points=1)
    check(run.tables)
    program = jax.make_jaxpr(functools.partial(train, steps=1000, points=1))(key, experiment)
    for obstacle in obstacles(program.jaxpr, jax.default_backend()):
        warnings.warn(f"training is off the fast path, because of {obstacle}", stacklevel=2)


def _check_members(value: Any, protocol: type) -> None:
    if isinstance(value, type):
        raise ValueError(f"pass an instance, such as {value.__name__}(), and not the class")
    members = [name for name in dir(protocol) if not name.startswith("_")]
    if missing := [name for name in members if not hasattr(value, name)]:
        raise ValueError(f"to be a {protocol.__name__}, it needs {', '.join(missing)}")
    checks.check_pytree("it", value)


def _call(env: Any, method: str, *args: Any) -> Any:
    with _naming(method):
        return _batched(env, method, *args)


@jax.jit(static_argnames="method")
def _batched(env: Any, method: str, *args: Any) -> Any:
    return jax.vmap(getattr(env, method))(*args)


@contextlib.contextmanager
def _naming(method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        raise ValueError(
            f"{method} fails under jit and vmap, where every field not marked static is traced."
            f" {reason}"
        ) from error


def _any_legal(rng: np.random.Generator, mask: Any, going: np.ndarray) -> np.ndarray:
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.ndim != 2 or not mask[going].any(1).all():
        raise ValueError("legal must return two boolean vectors, each with a legal action")
    return (rng.random(mask.shape) + mask).argmax(1).astype(np.int32)


def _check_step(step: Any, states: Any, agents: tuple[int, ...]) -> None:
    if not isinstance(step, Step):
        raise ValueError("step must return a Step(state, reward, terminated, truncated)")
    _check_alike("step", states, step.state, "Give each field of the state a dtype in reset")
    for name, shape, kind in (
        ("reward", agents, np.floating),
        ("terminated", agents, np.bool),
        ("truncated", (), np.bool),
    ):
        array = getattr(step, name)
        if array.shape[1:] != shape or not jnp.issubdtype(array.dtype, kind):
            raise ValueError(
                f"step's {name} must be {kind.__name__} with shape {shape},"
                f" not {array.dtype} with shape {array.shape[1:]}"
            )


def _check_alike(method: str, before: Any, after: Any, hint: str) -> None:
    if len({jax.tree.structure(before), jax.tree.structure(after)}) > 1:
        raise ValueError(f"{method} must return the same structure of pytree that it was given")
    for (name, old), new in zip(by_path(before).items(), jax.tree.leaves(after), strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise ValueError(
                f"{method} changes {name or 'its first argument'} from {old.dtype}{list(old.shape)}"
                f" to {new.dtype}{list(new.shape)}. {hint}"
            )


def _check_finite(name: str, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, but play reached NaN or infinity")


def _check_pure(env: Any, method: str, *args: Any) -> None:
    """Randomness or state from outside JAX would be frozen at its first value by `jit`."""
    first, second = (jax.tree.leaves(jax.vmap(getattr(env, method))(*args)) for _ in range(2))
    for one, other in zip(first, second, strict=True):
        if not ((one == other) | (one != one)).all():
            raise ValueError(f"{method} is not pure: take all its randomness from the key")
