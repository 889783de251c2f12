"""The one loop that trains every `Agent`, in any environment."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key, PyTree, UInt32

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent, Hooks, Rollout, Team, check_train_state
from jaxmarl_minimax.core.pytree import Number, select
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.teams import Teams
from jaxmarl_minimax.kernels import random, write
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.metrics.episodes import default_episodes, score
from jaxmarl_minimax.metrics.play import Frozen, Position
from jaxmarl_minimax.training.parallel_envs import ParallelEnvs

_TRAINING, _VALIDATION, CURVES = range(3)


class Best(NamedTuple):
    """The learner's best parameters so far, and their validation score."""

    params: PyTree
    score: Float[Array, ""]


class Run(NamedTuple):
    """One seed. Its dictionaries are by team, for those that learn.

    Attributes:
        states: The train states.
        memory: What recurrent policies remember.
        rollouts: The steps since the last update, for the agents that wait for several.
        positions: The parallel environments.
        best: None without validation.
        streams: The keys of training, validation and the learning curves.
    """

    states: dict[str, PyTree]
    memory: dict[str, PyTree]
    rollouts: dict[str, Rollout]
    positions: list[Position]
    best: Best | None
    streams: UInt32[Array, "3 _words"]

    def key(self, stream: int) -> Key[Array, ""]:
        return jax.random.wrap_key_data(self.streams[stream])


@dataclasses.dataclass(frozen=True)
class RolloutLoop:
    """At each step, every team moves once in each parallel environment.

    Attributes:
        agents: The teams that learn.
        frozen: The others.
        player: The team that is scored, and whose agent's `parallel` serves all.
        restart: The chance of cutting an episode short after each step.
        episodes: How many to play for a score, if not the default.
    """

    env: Teams
    agents: Mapping[str, Agent]
    frozen: Mapping[str, Frozen]
    player: str
    restart: Number | None
    episodes: int | None

    @functools.cached_property
    def envs(self) -> ParallelEnvs:
        leader = self.agents[self.player]
        env = self.env.with_exploring_starts(Hooks(leader).exploring_starts)
        critics = [name for name, agent in self.agents.items() if Hooks(agent).centralised_critic]
        return ParallelEnvs(env, self.frozen, self.player, leader.parallel, self.restart, critics)

    def init(self, key: Key[Array, ""]) -> Run:
        keys = random.split(key, 4 + len(self.agents))
        positions, states, memory = self.envs.reset(keys[0]), {}, {}
        for i, (name, view) in enumerate(self.envs.observe(positions).items(), 1):
            agent, team = self.agents[name], self.envs.teams[name]
            memory[name] = Hooks(agent).initial_memory(team, len(jax.tree.leaves(view)[0]))
            states[name] = agent.init(keys[i], team, view._replace(memory=memory[name]))
            check_train_state(agent, states[name])
        run = Run(
            states, memory, {}, positions, self._unscored(states), jax.random.key_data(keys[-3:])
        )
        return run._replace(rollouts=self._empty_rollouts(run))

    def warm_start(self, run: Run, params: Mapping[str, PyTree]) -> Run:
        """A new run, with these teams' parameters. Training has to beat those to replace them."""
        warm = {k: Hooks(self.agents[k]).warm_start(run.states[k], x) for k, x in params.items()}
        run = run._replace(states=run.states | warm, best=self._unscored(run.states | warm))
        return run._replace(best=self._validated(run)) if run.best else run

    def advance(self, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        every = self._validate_every

        def play(start: Array, stop: Array, run: Run) -> Run:
            return lax.fori_loop(
                start, stop, lambda step, run: self._step(run, Clock(step, clock.steps)), run
            )

        def play_and_validate(loop: tuple[Array, Run]) -> tuple[Array, Run]:
            start, run = loop
            end = start + jnp.minimum(stop - start, every - start % every)
            run = play(start, end, run)
            due = (end % every == 0) | (end == clock.steps)
            best = lax.cond(due, lambda: self._validated(run), lambda: run.best)
            return end, run._replace(best=best)

        if not every:
            return play(jnp.int32(clock.step), stop, run)
        start = jnp.int32(clock.step), run
        return lax.while_loop(lambda loop: loop[0] < stop, play_and_validate, start)[1]

    def params(self, run: Run) -> dict[str, PyTree]:
        """Each team's latest; but the learner's best, once any have earned a score."""
        params = {name: state.params for name, state in run.states.items()}
        if run.best is not None:
            scored = run.best.score > -jnp.inf
            params[self.player] = select(scored, run.best.params, params[self.player])
        return params

    def learnt(self, run: Run) -> dict[str, PyTree]:
        return {name: Hooks(self.agents[name]).learnt(x) for name, x in run.states.items()}

    def policies(self, params: Mapping[str, PyTree]) -> dict[str, Frozen]:
        """The frozen teams' policies, and those of the teams whose parameters these are."""
        trained = {k: Policy.of(self.agents[k], self.env, k, x) for k, x in params.items()}
        return {**self.frozen, **trained}

    def episodes_in(self, env: Teams) -> int:
        return self.episodes or default_episodes(env)

    @property
    def _validate_every(self) -> int:
        """Scores against an opponent that learns cannot be compared over time."""
        return Hooks(self.agents[self.player]).validate_every if len(self.agents) == 1 else 0

    def _step(self, run: Run, clock: Clock) -> Run:
        run, steps, keys = self.collect(run, clock)
        states, rollouts = {}, {}
        for (name, step), key in zip(steps.items(), keys, strict=True):
            agent, state, team = self.agents[name], run.states[name], self.envs.teams[name]
            update = functools.partial(agent.update, state, team, key)
            if agent.unroll == 1:
                states[name] = update(jax.tree.map(lambda x: x[None], step), clock)
                continue
            place = clock.step % agent.unroll
            store = functools.partial(lambda place, rows, x: write(rows, x, place), place)
            rollouts[name] = jax.tree.map(store, run.rollouts[name], _compact(step))
            states[name] = lax.cond(
                place == agent.unroll - 1,
                lambda x, update=update, team=team: update(_expanded(team, x), clock),
                lambda _, state=state: state,
                rollouts[name],
            )
        return run._replace(states=states, rollouts=rollouts)

    def collect(self, run: Run, clock: Clock) -> tuple[Run, dict[str, Rollout], list[Array]]:
        """One move: the run after it, each team's transitions, and a key for each one's update."""
        count, key = len(self.agents), random.fold_in(run.key(_TRAINING), clock.step)
        keys = list(random.split(key, 2 * count + self.envs.keys_per_step))
        views, actions, extras = self.envs.observe(run.positions), {}, {}
        for i, name in enumerate(views):
            views[name] = view = views[name]._replace(memory=run.memory[name])
            agent, team = self.agents[name], self.envs.teams[name]
            actions[name], extras[name] = _checked_choice(
                agent, view, agent.act(run.states[name], team, keys[i], view, clock)
            )
        positions, feedback = self.envs.step(keys[2 * count :], run.positions, actions)

        steps, memory = {}, {}
        for name, view in views.items():
            hooks, team, given = Hooks(self.agents[name]), self.envs.teams[name], feedback[name]
            later = hooks.remember(run.states[name].params, team, view, actions[name])
            given = given._replace(next_view=given.next_view._replace(memory=later))
            steps[name] = Rollout(view, actions[name], extras[name], *given)
            memory[name] = select(given.done, hooks.initial_memory(team, len(given.done)), later)
        return run._replace(positions=positions, memory=memory), steps, keys[count : 2 * count]

    def _empty_rollouts(self, run: Run) -> dict[str, Rollout]:
        lengths = {name: agent.unroll for name, agent in self.agents.items() if agent.unroll > 1}
        if not lengths:
            return {}
        steps = jax.eval_shape(lambda: self.collect(run, Clock(jnp.int32(0), jnp.int32(1)))[1])
        return {
            name: jax.tree.map(
                lambda x, n=length: jnp.zeros((n, *x.shape), x.dtype), _compact(steps[name])
            )
            for name, length in lengths.items()
        }

    def _unscored(self, states: Mapping[str, PyTree]) -> Best | None:
        params = states[self.player].params
        return Best(params, jnp.array(-jnp.inf, float)) if self._validate_every else None

    def _validated(self, run: Run) -> Best:
        assert run.best is not None
        params = run.states[self.player].params
        policies = self.policies({self.player: params})

        def score_in(env: Teams) -> Float[Array, ""]:
            # Twice the episodes, since choosing the best of many favours those that were lucky.
            episodes = 2 * self.episodes_in(env)
            scores = score(env, policies, run.key(_VALIDATION), episodes, self.player)
            return env.validation_score(scores) if self.player == env.names[0] else scores["return"]

        mean = jnp.stack([score_in(env) for env in self.env.for_validation()]).mean()
        return select(mean >= run.best.score, Best(params, mean), run.best)


def _compact(step: Rollout) -> Rollout:
    """A game's state is far smaller than its features, and implies them."""
    if step.view.state is None:
        return step
    view, next_view = (x._replace(observation=None) for x in (step.view, step.next_view))
    return step._replace(view=view, next_view=next_view)


def _expanded(team: Team, rollout: Rollout) -> Rollout:
    if rollout.view.state is None:
        return rollout
    view, next_view = (
        x._replace(observation=jax.vmap(team.view_of)(x.state).observation)
        for x in (rollout.view, rollout.next_view)
    )
    return rollout._replace(view=view, next_view=next_view)


def _checked_choice(agent: Agent, view: PyTree, choice: object) -> tuple[Array, PyTree]:
    name = f"{type(agent).__name__}.act"
    if not isinstance(choice, tuple) or len(choice) != 2:
        raise ValueError(f"{name} must return (actions, extras), where extras may be None")
    batch = len(jax.tree.leaves(view)[0])
    checks.check_shape(f"the actions from {name}", choice[0], (batch,), "[batch]")
    return jnp.asarray(choice[0], jnp.int32), choice[1]
