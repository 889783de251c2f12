"""What JaxMARL's environments each say in their own way: time limits, masks, deaths and wins."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Key, PyTree

if TYPE_CHECKING:
    from jaxmarl.environments import MultiAgentEnv

type Env = MultiAgentEnv
Name = str | int  # of an agent


class Outcome(NamedTuple):
    """A step. Observations and rewards are by agent, and `done` is in the order of the agents."""

    observations: PyTree
    state: PyTree
    rewards: PyTree
    done: Bool[Array, "agents"]
    over: Bool[Array, ""]


def play(env: Env, key: Key[Array, ""], state: PyTree, actions: Mapping[Name, Array]) -> Outcome:
    """It calls `step_env`, since `step` would reset by itself and drop the last observation."""
    in_order = _is_from(env, "storm")  # which numbers its agents, and unpacks their actions
    joint = tuple(actions[name] for name in env.agents) if in_order else actions
    with contextlib.redirect_stdout(None):  # jaxnav prints as it is traced, which spoils `--json`
        observations, state, rewards, done, _ = env.step_env(key, state, joint)
    own = [jnp.asarray(done.get(name, False), bool).reshape(()) for name in env.agents]
    return Outcome(observations, state, rewards, jnp.stack(own), jnp.asarray(done["__all__"], bool))


def ended_anyway(
    env: Env, key: Key[Array, ""], state: PyTree, actions: Mapping[Name, Array], last: Outcome
) -> Bool[Array, "agents"]:
    """Who would have been done after the `last` step of an episode, even with time left."""
    if (sides := surviving_sides(env, last.state)) is not None:
        return last.done | ~sides.all()
    if time_limit(env) and hasattr(state, "step") and hasattr(state, "replace"):
        earlier = play(env, key, state.replace(step=state.step - 1), actions)
        return earlier.done | earlier.over
    return last.done & ~last.done.all()  # the time limit does not single anyone out


def action_count(env: Env, name: Name) -> int:
    """0 if its actions are not discrete."""
    return int(getattr(env.action_space(name), "n", 0))


def legal_masks(env: Env, state: PyTree) -> Mapping[Name, Array] | None:
    """None if the environment gives no masks. Hanabi gives them under a name of its own."""
    if _is_from(env, "jaxnav"):  # whose masks are constant, and are not over its discrete actions
        return None
    for method in ("get_avail_actions", "get_legal_moves"):
        try:
            masks = getattr(env, method)(state) if hasattr(env, method) else None
        except NotImplementedError:
            continue
        if masks is not None:
            return masks
    return None


def time_limit(env: Env) -> int | None:
    if hasattr(env, "num_inner_steps") and hasattr(env, "num_outer_steps"):  # as the coin game has
        return int(env.num_inner_steps * env.num_outer_steps)
    limit = getattr(env, "max_steps", None)
    return None if limit is None else int(limit)


def longest_episode(env: Env) -> int | None:
    if _is_from(env, "hanabi"):
        # A turn uses a card or a hint token, and a card wins back at most one token.
        return int(2 * env.deck_size + env.max_info_tokens)
    limit = time_limit(env)
    return None if limit is None else limit + 1  # MPE and SMAX end one step after max_steps


def surviving_sides(env: Env, state: PyTree) -> Bool[Array, "2"] | None:
    """In SMAX, whether any ally is alive, and whether any enemy is."""
    if not _is_from(env, "smax"):
        return None
    alive = getattr(state, "state", state).unit_alive  # scripted enemies wrap the battle's state
    return jnp.stack([alive[: env.num_allies].any(), alive[env.num_allies :].any()])


def _is_from(env: Env, family: str) -> bool:
    return any(x.__module__.startswith(f"jaxmarl.environments.{family}") for x in type(env).__mro__)
