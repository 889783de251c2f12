"""What a JaxMARL environment must be like to be trained in. Each refusal gives its cause."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from jaxmarl_minimax.interop.jaxmarl_rules import Env, action_count, play


def check_suitable(env: Env) -> None:
    _check_step_is_step_env(env)
    key = jax.random.key(0)
    observations, state = jax.eval_shape(env.reset, key)
    _check_by_agent(env, "observations", observations)
    if not all(action_count(env, name) for name in env.agents):
        raise ValueError("its actions are not discrete")
    actions = dict.fromkeys(env.agents, jnp.int32(0))
    _, after, rewards, _, _ = jax.eval_shape(lambda state: play(env, key, state, actions), state)
    _check_by_agent(env, "rewards", rewards)
    sizes = jax.eval_shape(lambda x: [jnp.ravel(x[name]) for name in env.agents], rewards)
    if any(reward.size != 1 for reward in sizes):
        raise ValueError("each agent's reward must be one number")
    for old, new in zip(jax.tree.leaves(state), jax.tree.leaves(after), strict=True):
        if jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
            raise ValueError(f"step_env changes part of its state from {old.dtype} to {new.dtype}")


def _check_step_is_step_env(env: Env) -> None:
    """The adapter calls `step_env`, so it would miss what a wrapper adds to `step`."""
    for members in (vars(env), *map(vars, type(env).__mro__)):
        if "step_env" in members:
            return
        if "step" in members:
            raise ValueError(
                f"{type(env).__name__} defines step and not step_env, so its changes would be"
                " lost; define step_env, or pass the environment that it wraps"
            )


def _check_by_agent(env: Env, kind: str, entries: PyTree) -> None:
    if not env.agents:
        raise ValueError("it has no agents")
    names = entries.keys() if isinstance(entries, Mapping) else range(len(entries))
    if not all(name in names for name in env.agents):
        raise ValueError(f"its {kind} are not a dictionary with an entry for each agent")
