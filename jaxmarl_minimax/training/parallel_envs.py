"""The parallel environments that teams train in, seen as one batch of agents for each team."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.pytree import Number, in_any_run, select
from jaxmarl_minimax.envs.teams import Actions, Teams
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.metrics.play import Frozen, Played, Position, begin, take_step


class Feedback(NamedTuple):
    """What a step gives back to one team. The fields are `Rollout`'s."""

    reward: Float[Array, "batch"]
    terminated: Bool[Array, "batch"]
    done: Bool[Array, "batch"]
    next_view: View
    other_actions: dict[str, Int[Array, "batch _agents"]]


class ParallelEnvs:
    """Copies of each environment that `env` trains in, with an equal share of `parallel` agents of
    the team `leader` in each kind. Their positions are a list, with a batch for each kind. The
    `centralised` teams always get global features.
    """

    def __init__(
        self,
        env: Teams,
        frozen: Mapping[str, Frozen],
        leader: str,
        parallel: int,
        restart: Number | None,
        centralised: Sequence[str],
    ) -> None:
        self._frozen, self._restart, self._centralised = frozen, restart, centralised
        self._learners = [name for name in env.names if name not in frozen]
        envs = env.for_training()
        if env.two_player and len(envs) > 1:
            raise ValueError("a two-player game's for_training must give one environment")
        share = parallel / len(envs)
        self._kinds = [(x, max(round(share / x.teams[leader].agents), 1)) for x in envs]
        self.teams = envs[0].teams

    @property
    def agents(self) -> int:
        """How many act at each step, in all teams."""
        return sum(count * env.agents for env, count in self._kinds)

    @property
    def keys_per_step(self) -> int:
        return 2 * len(self._kinds)

    def reset(self, key: Key[Array, ""]) -> list[Position]:
        kinds = enumerate(self._kinds)
        return [self._begin(env, random.fold_in(key, i), count) for i, (env, count) in kinds]

    def observe(self, positions: Sequence[Position]) -> dict[str, View]:
        pairs = zip(self._kinds, positions, strict=True)
        views = [jax.vmap(env.observe)(batch.state) for (env, _), batch in pairs]
        for by_team, name in itertools.product(views, self._centralised):
            by_team[name] = jax.vmap(_with_global_features)(by_team[name])
        return {name: _one_batch([x[name] for x in views]) for name in self._learners}

    def step(
        self, keys: Sequence[Key[Array, ""]], positions: Sequence[Position], actions: Actions
    ) -> tuple[list[Position], dict[str, Feedback]]:
        """Episodes that end begin again, at no cost on a step when none does."""
        keys, steps, ended, following = list(keys), [], [], []
        parts = zip(self._kinds, positions, self._by_kind(actions), strict=True)
        for (env, count), batch, chosen in parts:
            step_each = jax.vmap(functools.partial(take_step, env, self._frozen))
            played: Played = step_each(random.split(keys.pop(), count), batch, chosen)
            over, reset_key = jax.vmap(lambda step: step.over)(played.step), keys.pop()
            if self._restart is not None:
                cut_key, reset_key = random.split(reset_key)
                over |= random.uniform(cut_key, over.shape) < self._restart
            steps.append(played)
            ended.append({name: x | over[:, None] for name, x in played.step.terminated.items()})
            following.append(self._begin_again(env, reset_key, played.position, over))

        next_views = self.observe([played.position for played in steps])
        reward, terminated = _one_batch([(x.step.reward, x.step.terminated) for x in steps])
        done = _one_batch(ended)
        for name, view in next_views.items():
            # Nothing is learnt from the dead, so a value of what they see would be arbitrary.
            if view.alive is not None:
                terminated[name] |= ~view.alive
                done[name] |= ~view.alive
        return following, {
            name: Feedback(
                reward[name], terminated[name], done[name], view, self._others(name, steps)
            )
            for name, view in next_views.items()
        }

    def _by_kind(self, actions: Actions) -> list[dict[str, Int[Array, "_envs _agents"]]]:
        """Each team's actions as `[environment, agent]`, for each kind."""
        parts: list[dict[str, Array]] = [{} for _ in self._kinds]
        for name, batch in actions.items():
            ends = np.cumsum([count * env.teams[name].agents for env, count in self._kinds])
            for part, (_, count), x in zip(
                parts, self._kinds, jnp.split(batch, ends[:-1]), strict=True
            ):
                part[name] = x.reshape(count, -1)
        return parts

    def _others(self, name: str, steps: Sequence[Played]) -> dict[str, Array]:
        actions, agents = steps[0].actions if len(steps) == 1 else {}, self.teams[name].agents
        return {other: x.repeat(agents, 0) for other, x in actions.items() if other != name}

    def _begin(self, env: Teams, key: Key[Array, ""], count: int) -> Position:
        return jax.vmap(functools.partial(begin, env, self._frozen))(random.split(key, count))

    def _begin_again(
        self, env: Teams, key: Key[Array, ""], positions: Position, over: Bool[Array, "envs"]
    ) -> Position:
        return lax.cond(
            in_any_run(over.any()),
            lambda: select(over, self._begin(env, key, len(over)), positions),
            lambda: positions,
        )


def _with_global_features(view: View) -> View:
    """By default, the mean and the range of what the living see, which suit a team of any size."""
    if view.global_features is not None:
        return view

    def pooled(seen: Array) -> Float[Array, "agents 3 ..."]:
        seen = seen.astype(float)
        alive = None if view.alive is None else jnp.expand_dims(view.alive, range(1, seen.ndim))
        mean = jnp.nan_to_num(seen.mean(0, where=alive))  # nobody may be alive
        known = seen if alive is None else jnp.where(alive, seen, mean[None])
        return jnp.stack([mean, known.min(0), known.max(0)])[None].repeat(len(seen), 0)

    return view._replace(global_features=jax.tree.map(pooled, view.observation))


def _one_batch(kinds: Sequence[PyTree]) -> PyTree:
    """Pytrees of `[environment, agent, ...]`, as one of `[batch, ...]`."""
    return jax.tree.map(
        lambda *parts: jnp.concatenate([lax.collapse(x, 0, 2) for x in parts]), *kinds
    )
