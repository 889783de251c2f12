"""Independent DQN with shared parameters, in parallel environments."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree, UInt32

from jaxmarl_minimax.core.environment import (
    SwarmEnv,
    agent_count,
    for_training,
    refuse_masked_swarm,
)
from jaxmarl_minimax.core.pytree import by_path, frozen, select, static
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.deep.dqn import Memory
from jaxmarl_minimax.learners.deep.replay import Experience
from jaxmarl_minimax.learners.deep.shared_dqn import GreedyPolicy, SharedDQN
from jaxmarl_minimax.metrics.episodes import default_episodes, score
from jaxmarl_minimax.training import worlds


class Kept(NamedTuple):
    """The best network so far, by validation."""

    params: Any
    merit: Float[Array, ""]


class Run(NamedTuple):
    """One seed. `states` has a batch of worlds for each environment that it trains in."""

    memory: Memory
    states: list[Any]
    kept: Kept
    streams: UInt32[Array, "3 2"]  # for training, validation and the learning curves


@frozen
class SwarmLoop:
    env: SwarmEnv
    learner: SharedDQN
    episodes: int | None = static()

    updates_per_step = 1

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        return {}

    @property
    def agent_steps(self) -> int:
        """How many each step of the run takes."""
        return sum(count * agent_count(env) for env, count in self._worlds())

    def prepare(self) -> None:
        return None

    def init(self, context: None, key: Key[Array, ""]) -> Run:
        keys = random.split(key, 5)
        states = [
            worlds.start(env, random.fold_in(keys[0], i), count)
            for i, (env, count) in enumerate(self._worlds())
        ]
        seen = self._observe(states)
        memory = self.learner.init(keys[1], self.env, seen, len(seen))
        kept = Kept(memory.params, jnp.array(-jnp.inf, float))
        return Run(memory, states, kept, jax.random.key_data(keys[2:]))

    def advance(self, context: None, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        every = self.learner.validate_every

        def play(start: Array, stop: Array, run: Run) -> Run:
            return lax.fori_loop(
                start, stop, lambda step, run: self._step(run, Clock(step, clock.steps)), run
            )

        def play_and_validate(loop: tuple[Array, Run]) -> tuple[Array, Run]:
            start, run = loop
            end = start + jnp.minimum(stop - start, every - start % every)
            run = play(start, end, run)
            due = (end % every == 0) | (end == clock.steps)
            kept = lax.cond(
                due,
                self._validate,
                lambda kept, *_: kept,
                run.kept,
                run.memory.params,
                run.streams[1],
            )
            return end, run._replace(kept=kept)

        if not every:
            return play(jnp.int32(clock.step), stop, run)
        start = jnp.int32(clock.step), run
        return lax.while_loop(lambda loop: loop[0] < stop, play_and_validate, start)[1]

    def evaluate(self, context: None, run: Run) -> tuple[Run, dict[str, Array]]:
        scores = self._score(self.env, self._best(run), run.streams[2], self._episodes(self.env))
        # The kept network would otherwise hide that the latest one has diverged.
        return run, scores | {"weight_norm": optax.tree.norm(run.memory.params)}

    def policies(self, run: Run) -> dict[str, Array]:
        return by_path({"network": self._best(run)})

    def tables(self, run: Run) -> tuple[Any, Any]:
        return run.memory.learnt, None

    def policy(self, policies: dict[str, Array]) -> GreedyPolicy:
        return self.learner.policy(self.learner.params_from(policies, self.env), self.env)

    def _worlds(self) -> list[tuple[SwarmEnv, int]]:
        """Each environment to train in, and the number of worlds that gives it an equal share."""
        envs = for_training(self.env)
        for env in (self.env, *envs):
            refuse_masked_swarm(env)
        share = self.learner.parallel / len(envs)
        return [(env, max(round(share / agent_count(env)), 1)) for env in envs]

    def _observe(self, states: list[Any]) -> Float[Array, "agents features"]:
        pairs = zip(for_training(self.env), states, strict=True)
        return _all_agents([jax.vmap(env.observe)(batch) for env, batch in pairs])

    def _step(self, run: Run, clock: Clock) -> Run:
        groups = self._worlds()
        key = random.fold_in(jax.random.wrap_key_data(run.streams[0]), clock.step)
        act_key, learn_key, *keys = random.split(key, 2 + 2 * len(groups))
        before = self._observe(run.states)
        actions = self.learner.act(run.memory.params, self.env, act_key, before, clock)

        sizes = [count * agent_count(env) for env, count in groups]
        parts = jnp.split(actions, np.cumsum(sizes)[:-1])
        steps, ended, states = [], [], []
        for (env, count), batch, part in zip(groups, run.states, parts, strict=True):
            step_keys = random.split(keys.pop(), count)
            step = jax.vmap(env.step)(step_keys, batch, part.reshape(count, -1))
            over = jax.vmap(lambda step: step.over)(step)
            steps.append(step)
            ended.append(step.terminated | over[:, None])
            states.append(worlds.restart(env, keys.pop(), step.state, over))

        terminated = _all_agents([step.terminated for step in steps])
        new = Experience(
            before,
            actions,
            _all_agents([step.reward for step in steps]).astype(float),
            jnp.where(terminated, 0.0, self.learner.discount),
            self._observe([step.state for step in steps]),
        )
        last = _all_agents(ended)
        if any(hasattr(env, "live_agents") for env, _ in groups):
            pairs = zip(groups, run.states, strict=True)
            live = _all_agents([_live_agents(env, batch) for (env, _), batch in pairs])
            new, last = _without_the_dead(new, live), last | ~live
        memory = self.learner.learn(run.memory, self.env, learn_key, new, last, clock)
        return run._replace(memory=memory, states=states)

    def _validate(self, kept: Kept, params: Any, stream: UInt32[Array, "2"]) -> Kept:
        def merit_in(env: Any) -> Float[Array, ""]:
            # Twice the episodes, since choosing the best of many favours those that were lucky.
            scores = self._score(env, params, stream, 2 * self._episodes(env))
            return env.merit(scores) if hasattr(env, "merit") else scores["return"]

        envs = self.env.at_each_size() if hasattr(self.env, "at_each_size") else [self.env]
        merit = jnp.stack([merit_in(env) for env in envs]).mean()
        return select(merit >= kept.merit, Kept(params, merit), kept)

    def _best(self, run: Run) -> Any:
        """The kept network, or the latest if none has earned a score."""
        return select(run.kept.merit > -jnp.inf, run.kept.params, run.memory.params)

    def _episodes(self, env: SwarmEnv) -> int:
        return self.episodes or default_episodes(env)

    def _score(
        self, env: SwarmEnv, params: Any, stream: UInt32[Array, "2"], episodes: int
    ) -> dict[str, Array]:
        policy = self.learner.policy(params, self.env)
        return score(env, policy, jax.random.wrap_key_data(stream), episodes)


def _live_agents(env: SwarmEnv, states: PyTree) -> Bool[Array, "worlds agents"]:
    everyone = jnp.ones(agent_count(env), bool)
    return jax.vmap(getattr(env, "live_agents", lambda _: everyone))(states)


def _without_the_dead(new: Experience, live: Bool[Array, "agents"]) -> Experience:
    """The replay takes a fixed number of rows, so live agents take turns to fill a dead one's."""
    donors = jnp.flatnonzero(live, size=len(live))[jnp.cumsum(~live) % jnp.maximum(live.sum(), 1)]
    rows = jnp.where(live, jnp.arange(len(live)), donors)
    return jax.tree.map(lambda x: x[rows], new)


def _all_agents(batches: list[Array]) -> Array:
    """Batches of `[world, agent, ...]`, as one `[agent, ...]`."""
    return jnp.concatenate([lax.collapse(batch, 0, 2) for batch in batches])
