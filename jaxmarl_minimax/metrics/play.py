"""One step of one environment, which training and evaluation share.

Teams with a frozen policy act here. Training brings the actions of those that learn.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Bool, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Decision, Team
from jaxmarl_minimax.core.environment import Step, View
from jaxmarl_minimax.core.pytree import as_pytree, select
from jaxmarl_minimax.envs.sampling import draw
from jaxmarl_minimax.envs.teams import Actions, Teams
from jaxmarl_minimax.envs.views import Tabulated
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.policy import Policy, check_decision, likeliest
from jaxmarl_minimax.learners.tabular.player import uniform
from jaxmarl_minimax.solvers.response import as_policy

Frozen = Policy | Callable[[PyTree], ArrayLike] | None  # a pytree; None plays at random
PolicyLike = Policy | Callable[[PyTree], ArrayLike] | str | ArrayLike | Sequence[object]
PoliciesLike = PolicyLike | Mapping[str, PolicyLike]


class Position(NamedTuple):
    """An episode under way: its state, and each frozen team's memory."""

    state: PyTree
    memory: dict[str, PyTree]


class Played(NamedTuple):
    step: Step
    actions: dict[str, Int[Array, "..."]]
    position: Position


def begin(env: Teams, policies: Mapping[str, Frozen], key: Key[Array, ""]) -> Position:
    return Position(env.reset(key), initial_memory(env, policies))


def take_step(
    env: Teams,
    policies: Mapping[str, Frozen],
    key: Key[Array, ""],
    position: Position,
    chosen: Actions,
) -> Played:
    """Traced code cannot raise, so an illegal action or a draw from no distribution pays NaN."""
    views, teams, actions, memory = env.observe(position.state), env.teams, dict(chosen), {}
    frozen = [name for name in env.names if name in policies]
    *keys, key = random.split(key, len(frozen) + 1) if frozen else [key]
    for name, own_key in zip(frozen, keys, strict=True):
        view = views[name]._replace(global_features=None, memory=position.memory.get(name))
        policy = policies[name]
        actions[name] = _act(own_key, env, teams[name], policy, view)
        if isinstance(policy, Policy):
            memory[name] = policy.remember(view, actions[name])
    step = env.step(key, position.state, actions)
    doubted = [x for x in env.names if views[x].legal is not None or policies.get(x) is not None]
    if flags := [_are_legal(teams[name], views[name], actions[name]) for name in doubted]:
        legal = jnp.stack(flags).all()
        step = step._replace(
            reward={k: jnp.where(legal, x, jnp.nan) for k, x in step.reward.items()}
        )
    fresh = initial_memory(env, policies)
    memory = {name: select(step.terminated[name], fresh[name], x) for name, x in memory.items()}
    return Played(step, actions, Position(step.state, memory))


def checked_policies(env: Teams, policies: PoliciesLike) -> dict[str, Frozen]:
    """A policy for each team, from a dictionary, a list in the teams' order, or one for all."""
    names = env.names
    if isinstance(policies, Mapping):
        given = dict(policies)
    elif len(names) == 1 or isinstance(policies, str):
        given = dict.fromkeys(names, policies)
    elif isinstance(policies, tuple | list) and len(policies) == len(names):
        given = dict(zip(names, policies, strict=True))
    else:
        raise ValueError(f"give a dictionary with a policy for each of {', '.join(names)}")
    for name in given:
        checks.check_choice("team", name, names)
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"there is no policy for {', '.join(missing)}; 'random' is one")
    return {name: checked_policy(env, name, given[name]) for name in names}


def checked_policy(env: Teams, name: str, policy: PolicyLike) -> Frozen:
    """One team's policy as a pytree, from any of the forms that users give it in."""
    if isinstance(policy, str):
        baselines = env.baselines(name)
        checks.check_choice("policy", policy, [*baselines, "random"])
        return None if policy == "random" else as_pytree(baselines[policy])
    if isinstance(policy, Policy):
        return policy.playing(env.teams[name])
    if callable(policy):
        return as_pytree(policy)
    if not isinstance(env.env, Tabulated):
        raise ValueError(f"{name}'s policy must be a function, not {type(policy).__name__}")
    legal = getattr(env.env.game, f"{name}_legal")
    table = as_policy(name, policy, legal)
    checks.check_shape(name, table, legal.shape, "[states, actions]")
    return jax.tree_util.Partial(operator.getitem, table)


def decide(env: Teams, team: Team, policy: Frozen, view: View) -> Decision:
    """The probabilities that a frozen team's actions are drawn from, or the actions themselves."""
    if policy is None:
        everything = jnp.ones((team.agents, team.actions), bool)
        return uniform(everything if view.legal is None else view.legal)
    if isinstance(policy, Policy):
        return likeliest(policy.decide(view)) if policy.greedy else policy.decide(view)
    check_decision(decision := env.ask(policy, view), team.agents, team)
    return decision


def _act(
    key: Key[Array, ""], env: Teams, team: Team, policy: Frozen, view: View
) -> Int[Array, "agents"]:
    if policy is None and view.legal is None:
        return random.randint(key, (team.agents,), 0, team.actions).astype(jnp.int32)
    decision = decide(env, team, policy, view)
    if decision.ndim == 1:
        return decision.astype(jnp.int32)
    prob = decision.astype(float)
    is_distribution = (prob >= 0).all(1) & (prob.sum(1) > 0) & jnp.isfinite(prob.sum(1))
    return jnp.where(is_distribution, draw(key, prob), -1)


def _are_legal(team: Team, view: View, actions: Int[Array, "agents"]) -> Bool[Array, ""]:
    legal = (actions >= 0) & (actions < team.actions)
    if view.legal is not None:
        legal = (view.legal & (actions[:, None] == jnp.arange(team.actions)[None])).any(1)
    return (legal if view.alive is None else legal | ~view.alive).all()


def initial_memory(env: Teams, policies: Mapping[str, Frozen]) -> dict[str, PyTree]:
    trained = {name: x for name, x in policies.items() if isinstance(x, Policy)}
    return {name: x.initial_memory(env.teams[name].agents) for name, x in trained.items()}
