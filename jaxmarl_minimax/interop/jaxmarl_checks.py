"""What a JaxMARL environment must be like to serve as a swarm. Each refusal gives its cause."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int, Key, PyTree

if TYPE_CHECKING:
    from jaxmarl.environments import MultiAgentEnv

Env: TypeAlias = "MultiAgentEnv"

_EPISODES, _MOST_STEPS = 32, 1000  # of random play, in search of an illegal action


def check_suitable(env: Env, horizon: int) -> None:
    _check_step_is_step_env(env)
    key = jax.random.key(0)
    observations, state = jax.eval_shape(env.reset, key)
    _check_by_agent(env, "observations", observations)
    counts = {int(getattr(env.action_space(name), "n", 0)) for name in env.agents}
    if 0 in counts:
        raise ValueError("its actions are not discrete, which a DQN cannot take")
    if len(counts) > 1 or len({observations[name].shape for name in env.agents}) > 1:
        raise ValueError(
            "its agents differ in their observations or actions, so they cannot share one network"
        )
    actions = dict.fromkeys(env.agents, jnp.int32(0))
    _, after, rewards, _, _ = jax.eval_shape(env.step_env, key, state, actions)
    _check_by_agent(env, "rewards", rewards)
    if any(rewards[name].size != 1 for name in env.agents):
        raise ValueError("each agent's reward must be one number")
    for old, new in zip(jax.tree.leaves(state), jax.tree.leaves(after), strict=True):
        if jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
            raise ValueError(f"step_env changes part of its state from {old.dtype} to {new.dtype}")
    has_masks = jax.eval_shape(lambda state: legal_masks(env, state), state) is not None
    if has_masks and _meets_illegal_actions(env, counts.pop(), min(horizon, _MOST_STEPS)):
        raise ValueError("it has illegal actions, which SharedDQN cannot avoid")


def legal_masks(env: Env, state: PyTree) -> Bool[Array, "agents actions"] | None:
    """None if the environment gives no masks. Hanabi gives them under a name of its own."""
    for method in ("get_avail_actions", "get_legal_moves"):
        try:
            masks = getattr(env, method)(state) if hasattr(env, method) else None
        except NotImplementedError:
            continue
        if masks is not None:
            return jnp.stack([jnp.ravel(masks[name]) for name in env.agents]).astype(bool)
    return None


def own_dones(env: Env, done: Mapping[str, Array]) -> Bool[Array, "agents"]:
    return jnp.stack([jnp.asarray(done.get(name, False), bool).reshape(()) for name in env.agents])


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
    if not isinstance(entries, Mapping) or not all(
        hasattr(entries.get(name), "shape") for name in env.agents
    ):
        raise ValueError(f"its {kind} are not a dictionary with one array for each agent")


def _meets_illegal_actions(env: Env, actions: int, steps: int) -> bool:
    """Whether random play ever denies an action to a live agent."""

    def denied(state: PyTree, live: Bool[Array, "agents"]) -> Bool[Array, ""]:
        masks = legal_masks(env, state)
        assert masks is not None
        return (live & ~masks.all(1)).any()

    def take_step(
        going: tuple[PyTree, Bool[Array, "agents"]], key: Key[Array, ""]
    ) -> tuple[tuple[PyTree, Bool[Array, "agents"]], Bool[Array, ""]]:
        (state, live), (act_key, step_key) = going, jax.random.split(key)
        joint: Int[Array, "agents"] = jax.random.randint(act_key, live.shape, 0, actions, jnp.int32)
        named = dict(zip(env.agents, joint, strict=True))
        _, after, _, done, _ = env.step_env(step_key, state, named)
        still_live = live & ~own_dones(env, done) & jnp.logical_not(done["__all__"])
        return (typed_like(after, state), still_live), denied(state, live)

    def episode(key: Key[Array, ""]) -> Bool[Array, ""]:
        start_key, play_key = jax.random.split(key)
        start = env.reset(start_key)[1], jnp.ones(len(env.agents), bool)
        return lax.scan(take_step, start, jax.random.split(play_key, steps))[1].any()

    # The first state settles it for most games, with far less to compile.
    key, everyone = jax.random.key(0), jnp.ones(len(env.agents), bool)
    if jax.jit(lambda key: denied(env.reset(key)[1], everyone))(key):
        return True
    return bool(jax.jit(jax.vmap(episode))(jax.random.split(key, _EPISODES)).any())


def typed_like(state: PyTree, earlier: PyTree) -> PyTree:
    """A loop needs one type of state, and a step may widen it in 64-bit mode."""
    return jax.tree.map(lambda new, old: jnp.asarray(new, jnp.asarray(old).dtype), state, earlier)
