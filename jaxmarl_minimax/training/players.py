"""The learners and opponents that users give an experiment, checked and made pytrees."""

from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent
from jaxmarl_minimax.core.environment import check_members
from jaxmarl_minimax.core.pytree import as_pytree, by_path
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import Environment, as_teams
from jaxmarl_minimax.learners.catalogue import default_learner
from jaxmarl_minimax.learners.tabular.fixed import FixedPlayer
from jaxmarl_minimax.learners.tabular.planning import Planner
from jaxmarl_minimax.learners.tabular.player import Learner, Player
from jaxmarl_minimax.metrics.play import Frozen, PolicyLike, checked_policy
from jaxmarl_minimax.solvers.response import as_policy, as_table

OneOpponent = Agent | Player | PolicyLike | None
Opponent = OneOpponent | Mapping[str, OneOpponent]
Checked = Agent | Player | Frozen  # None is a copy of the learner


def checked_learner(learner: object, env: Environment) -> Learner | Agent:
    if learner is None:
        return default_learner(env)
    if isinstance(learner, type) or not (is_agent(learner) or _is_tabular(learner, env)):
        shown = repr(learner) if isinstance(learner, type | str) else type(learner).__name__
        raise ValueError(
            f"learner must be one that suits a {type(env).__name__}, such as"
            f" {type(default_learner(env)).__name__}(), not {shown}"
        )
    return (
        _checked_agent("learner", learner)
        if is_agent(learner)
        else _checked("learner", learner, Learner)
    )


def checked_opponents(
    opponent: Opponent, env: Environment, teams: list[str]
) -> Checked | dict[str, Checked]:
    """One opponent for all of `teams`, or a dictionary for some of them."""
    if not isinstance(opponent, Mapping):
        return _checked_opponent(opponent, env, teams)
    for name in opponent:
        checks.check_choice("opposing team", name, teams)
    return {name: _checked_opponent(x, env, [name]) for name, x in opponent.items()}


def _checked_opponent(opponent: PyTree, env: Environment, teams: list[str]) -> Checked:
    if isinstance(opponent, type):
        raise ValueError(f"opponent must be an instance, such as MinimaxQ(), not {opponent!r}")
    if isinstance(opponent, FixedPlayer):  # made for another game, perhaps
        opponent = opponent.as_given
    if opponent is None or isinstance(opponent, str):
        return _named("self" if opponent is None else opponent, env, teams)
    if is_agent(opponent):
        return _checked_agent("opponent", opponent)
    if isinstance(env, MarkovGame):
        if _is_tabular(opponent, env):
            return _checked("opponent", opponent, Player)
        legal = getattr(env, f"{teams[0]}_legal")
        policy = as_policy("opponent", given := as_table(env, teams[0], opponent), legal)
        checks.check_shape("opponent", policy, legal.shape, "[S, B]")
        return FixedPlayer(policy[0] if jnp.asarray(given).ndim == 1 else policy)
    if not callable(opponent):
        raise ValueError(
            "in a game with no tables, opponent must be self, random, a policy that is a function,"
            f" or an Agent, not {type(opponent).__name__}"
        )
    for name in teams:
        checked_policy(as_teams(env), name, opponent)
    return as_pytree(opponent)


def _named(name: str, env: Environment, teams: list[str]) -> Checked:
    own = {} if isinstance(env, MarkovGame) or len(teams) != 1 else as_teams(env).baselines(*teams)
    checks.check_choice("opponent", name, ["self", "random", *own])
    if name in own:
        return as_pytree(own[name])
    return FixedPlayer(None) if name == "random" else None


def is_agent(learner: object) -> bool:
    """Whether it is meant as an `Agent`, even if it lacks some members."""
    return hasattr(learner, "act") and not hasattr(learner, "behaviour")


def _is_tabular(learner: object, env: Environment) -> bool:
    return isinstance(env, MarkovGame) and hasattr(learner, "behaviour")


def _checked(name: str, learner: PyTree, protocol: type) -> PyTree:
    check_members(name, learner, protocol)
    if isinstance(learner, Planner):
        _check_static(learner, "plans")
        checks.check_count("plans", learner.plans)
    return learner


def _checked_agent(name: str, agent: PyTree) -> Agent:
    check_members(name, agent, Agent)
    _check_static(agent, "parallel", "unroll", "validate_every")
    checks.check_count("parallel", agent.parallel)
    checks.check_count("unroll", agent.unroll)
    return agent


def _check_static(learner: PyTree, *sizes: str) -> None:
    """A field that is not static would be traced, and these set the program's shapes or loops."""
    traced = by_path(learner)
    for size in sizes:
        if size in traced:
            raise ValueError(
                f"{type(learner).__name__}.{size} must be static: jm.static(default=...)"
            )
