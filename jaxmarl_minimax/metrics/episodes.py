"""Whole episodes of a swarm, played to score a policy or to watch it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import SwarmEnv, agent_count, refuse_masked_swarm
from jaxmarl_minimax.core.fingerprint import with_current_code
from jaxmarl_minimax.core.pytree import as_pytree, in_any_run, select
from jaxmarl_minimax.envs.pursuit.baseline import Scripted
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.kernels import random

Policy = Callable[[Float[Array, "agents features"]], Array]

DEFAULT_EPISODES = 512
_AGENTS_SCORED, _LEAST_EPISODES = 8192, 8
_AGENTS_AT_ONCE = {"cpu": 1024, "default": 2**20}  # a CPU is fastest within its cache
_EVALUATION_STREAM = 2**32 - 2  # out of reach of the streams that a run splits from its key


def evaluate(
    env: SwarmEnv, policy: Policy | str, episodes: int | None = None, seed: int = 0
) -> dict[str, Float[Array, ""]]:
    """Score a policy on episodes that no run trains or validates on.

    Args:
        env: A swarm, which need not be the one that the policy was trained in.
        policy: A function from all the agents' observations to their actions; `"random"`; or, for
            the pursuit, `"scripted"`.
        episodes: How many. By default 512, or fewer for over 16 agents.
        seed: Which.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> evaluate(jm.make("pursuit"), "scripted", episodes=8)["clean"].item()
        1.0
    """
    with with_current_code(env, policy):
        return score(env, *_checked(env, policy, episodes, seed))


def trajectories(
    env: Pursuit, policy: Policy | str, episodes: int = 1, seed: int = 0
) -> dict[str, Array]:
    """The pursuit's episodes that `evaluate` scores, as the start and then every step.

    Returns `pursuers` as `[episode, step, agent, 2]`, `target` as `[episode, step, 2]` and
    `collided` as `[episode, step, agent]`. The frame that ends an episode repeats.
    """
    if not isinstance(env, Pursuit):
        raise ValueError(f"only the pursuit has trajectories, and this is {type(env).__name__}")
    return _trajectories(env, *_checked(env, policy, episodes, seed))


@functools.partial(jax.jit, static_argnames="episodes")
def score(
    env: SwarmEnv, policy: Policy | None, key: Key[Array, ""], episodes: int
) -> dict[str, Float[Array, ""]]:
    """The mean `return` of an agent, and whatever else the environment measures. None is random."""
    own: Any = env if hasattr(env, "summarise") else None
    returns, _, measured = _play(env, policy, key, episodes, own.measure if own else lambda _: None)
    return {"return": returns.mean(), **(own.summarise(measured) if own else {})}


@functools.partial(jax.jit, static_argnames="episodes")
def _trajectories(env: Pursuit, policy: Policy | None, key: Array, episodes: int) -> Any:
    def frame(state: Any) -> dict[str, Array]:
        return {name: getattr(state, name) for name in ("pursuers", "target", "collided")}

    _, first, later = _play(env, policy, key, episodes, frame)
    return jax.tree.map(lambda x, y: jnp.concatenate([x[:, None], y], 1), first, later)


def _play(
    env: SwarmEnv, policy: Policy | None, key: Array, episodes: int, watch: Callable[[Any], Any]
) -> tuple[Float[Array, "episodes"], Any, Any]:
    """Each episode's return, and what `watch` makes of its start and of each later state."""
    agents = agent_count(env)

    def take_step(going: tuple[Any, Array, Array], key: Array) -> tuple[Any, Any]:
        going = lax.cond(in_any_run(~going[1]), play_on, lambda going, _: going, going, key)
        return going, watch(going[0])

    def play_on(going: tuple[Any, Array, Array], key: Array) -> tuple[Any, Array, Array]:
        (state, over, total), (act_key, step_key) = going, random.split(key)
        if policy is None:
            actions = random.randint(act_key, (agents,), 0, env.actions)
        else:
            actions = jnp.asarray(policy(env.observe(state)))
            checks.check_shape("the policy's actions", actions, (agents,), "[agents]")
        step = env.step(step_key, state, actions)
        state, total = select(over, (state, total), (step.state, total + step.reward.mean()))
        return state, over | step.over, total

    def episode(key: Array) -> tuple[Array, Any, Any]:
        start_key, play_key = random.split(key)
        start = env.reset(start_key), jnp.bool(False), jnp.zeros(())
        end, watched = lax.scan(take_step, start, random.split(play_key, env.horizon))
        return end[2], watch(start[0]), watched

    # Equal groups, the last filled out with further episodes, so that one program plays them all.
    at_once = _AGENTS_AT_ONCE.get(jax.default_backend(), _AGENTS_AT_ONCE["default"])
    groups = -(-episodes // max(at_once // agents, 1))
    played = lax.map(jax.vmap(episode), random.split(key, (groups, -(-episodes // groups))))
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:episodes], played)


def _checked(env: Any, policy: Any, episodes: int | None, seed: int) -> tuple[Any, Array, int]:
    """The policy as a pytree, the episodes' key, and their number."""
    refuse_masked_swarm(env)
    if not isinstance(env, SwarmEnv):
        raise ValueError(
            f"env must be a swarm, such as make('pursuit'), not {env!r}. A Markov game's policies"
            " are scored by exploitability and match"
        )
    episodes = default_episodes(env) if episodes is None else episodes
    checks.check_count("episodes", episodes, 1, 2**20)
    checks.check_count("seed", seed, 0)
    if isinstance(policy, str):
        checks.check_choice("policy", policy, yardsticks(env))
        policy = Scripted.tuned_for(env) if policy == "scripted" else None  # type: ignore[arg-type]
    elif not callable(policy):
        raise ValueError(f"policy must be a function of observations, not {type(policy).__name__}")
    key = random.fold_in(jax.random.key(seed), jnp.uint32(_EVALUATION_STREAM))
    return as_pytree(policy), key, episodes


def default_episodes(env: SwarmEnv) -> int:
    return min(max(_AGENTS_SCORED // agent_count(env), _LEAST_EPISODES), DEFAULT_EPISODES)


def yardsticks(env: SwarmEnv) -> list[str]:
    """The policies that need no training."""
    return ["scripted", "random"] if isinstance(env, Pursuit) else ["random"]
