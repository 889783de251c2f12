"""The check that tells you what your own learner gets wrong."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent, Hooks
from jaxmarl_minimax.core.environment import View, check_members
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.conformance import check_alike, check_finite, naming
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.standard_games import random_game
from jaxmarl_minimax.envs.teams import Environment, as_teams
from jaxmarl_minimax.envs.views import Tabulated
from jaxmarl_minimax.kernels import obstacles
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.learners.tabular.planning import Planner
from jaxmarl_minimax.learners.tabular.player import Learner, Seat, Transition
from jaxmarl_minimax.solvers.response import as_policy
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.players import is_agent
from jaxmarl_minimax.training.rollout_loop import RolloutLoop
from jaxmarl_minimax.training.train import train

_UPDATES = 3


def check_learner(learner: Learner | Agent, env: Environment | None = None) -> None:
    """Train a tabular `Learner` or an `Agent` briefly, and name its first fault.

    A tabular learner that is sound, but uses an operation that keeps it off the fast path, gets a
    warning.

    Args:
        learner: What to check.
        env: Where to try an `Agent`, as the first team against random play. By default it is a
            small two-player game with illegal actions, which is where tabular learners are tried.

    Raises:
        ValueError: At that fault.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class Draft:
        ...     parallel, unroll = 64, 1
        ...     def act(self, state, team, key, view, clock): ...
        >>> jm.check_learner(Draft())
        Traceback (most recent call last):
        ValueError: learner is a Draft: to be an Agent, it needs init, policy, update
    """
    game = random_game(0, states=6, rows=3, cols=4, illegal=0.3)
    if is_agent(learner):
        one_hot = game.replace(observations=np.eye(len(game.initial)))
        _check_agent(learner, Tabulated.of(one_hot) if env is None else env)
    else:
        _check_tabular(learner, game)


def _check_agent(agent: PyTree, env: Environment) -> None:
    teams, key = as_teams(env), jax.random.key(0)
    name, *others = teams.names
    experiment = Experiment(env, agent, "random" if others else "self")
    loop = RolloutLoop(teams, {name: agent}, dict.fromkeys(others), name, None, None)
    team, hooks, steps = loop.envs.teams[name], Hooks(agent), _UPDATES * agent.unroll
    with naming("init or act" if agent.unroll > 1 else "init"):
        run = jax.jit(functools.partial(loop.init))(key)
    collect, update = (jax.jit(functools.partial(x)) for x in (loop.collect, agent.update))
    rollout = []
    for step in range(steps):
        clock, state = Clock(jnp.int32(step), jnp.int32(steps)), run.states[name]
        with naming("act" if run.memory[name] is None else "act or remember"):
            run, taken, _ = collect(run, clock)
        view, actions = taken[name].view, np.asarray(taken[name].action)
        chosen = actions[:, None] == np.arange(team.actions)[None]
        checks.check_each("act's actions", actions, chosen.any(1), "there is no such action")
        _check_legal("act", chosen, view)
        check_alike("remember", view.memory, taken[name].next_view.memory, "Match initial_memory")
        rollout.append(taken[name])
        if len(rollout) == agent.unroll:
            with naming("update"):
                stacked = jax.tree.map(lambda *x: jnp.stack(x), *rollout)
                run.states[name], rollout = update(state, team, key, stacked, clock), []
            check_alike("update", state, run.states[name], "Give each field a dtype in init")
    check_finite("params", params := run.states[name].params)
    with naming("policy"):
        policy = Policy.of(agent, teams, name, params)
        prob = jax.jit(Policy.probabilities)(policy, view._replace(global_features=None))
    checks.check_distributions("policy", prob)
    _check_legal("policy", np.asarray(prob) > 0, view)
    with naming("warm_start"):
        warm = hooks.warm_start(state, params)
    check_alike("warm_start", state, warm, "Keep the state's other fields")
    with naming("training"):  # where the agent's own fields are traced too
        jax.eval_shape(functools.partial(train, steps=1, points=1), key, experiment)


def _check_legal(method: str, chosen: Bool[np.ndarray, "batch actions"], view: View) -> None:
    alive = slice(None) if view.alive is None else np.asarray(view.alive)
    if view.legal is not None and (chosen & ~np.asarray(view.legal))[alive].any():
        raise ValueError(
            f"{method} takes an illegal action: mask it by view.legal, unless that is None"
        )


def _check_tabular(learner: PyTree, game: MarkovGame) -> None:
    check_members("learner", learner, Learner)
    seat, key, clock = Seat.pair(game)[0], jax.random.key(0), Clock(jnp.int32(0), jnp.int32(1))
    with naming("init"):
        tables = jax.jit(type(learner).init)(learner, key, seat)
    zero = jnp.int32(0)
    played = Transition(zero, zero, zero, game.discount, game.discount, zero)
    with naming("update"), jax.enable_x64(True):
        updated = jax.eval_shape(learner.update, tables, seat, played, clock)
    check_alike("update", tables, updated, "Training traces it with 64-bit types on")
    if isinstance(learner, Planner):
        with naming("plan"):
            planned = jax.eval_shape(learner.plan, tables, seat, clock)
        check_alike("plan", tables, planned, "Return all the tables")

    def check(tables: PyTree) -> None:
        with naming("behaviour"):
            states = jnp.arange(len(game.initial), dtype=jnp.int32)
            behaviour = jax.vmap(lambda state: learner.behaviour(tables, seat, state, clock))(
                states
            )
        with naming("policy"):
            policy = learner.policy(tables, seat)
        with naming("values"):
            values = learner.values(tables)
        for name, table in (("behaviour", behaviour), ("policy", policy)):
            checks.check_shape(name, table, seat.legal.shape, "[S, A], over all states,")
            as_policy(name, table, seat.legal)
        checks.check_shape("values", values, game.initial.shape, "[S]")
        check_finite("values", values)

    check(tables)
    with naming("training"):
        experiment = Experiment(game, learner, "random")
        run = train(key, experiment, 1000, points=1)
    check(run.tables)
    program = jax.make_jaxpr(functools.partial(train, steps=1000, points=1))(key, experiment)
    for obstacle in obstacles(program.jaxpr, jax.default_backend()):
        warnings.warn(f"training is off the fast path, because of {obstacle}", stacklevel=2)
