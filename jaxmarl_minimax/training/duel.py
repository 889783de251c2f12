"""Two players in many worlds at once, where at least one of them is a network."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key, UInt32

from jaxmarl_minimax.core.environment import ZeroSumEnv, for_training
from jaxmarl_minimax.core.pytree import by_path, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Number
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.sampling import draw
from jaxmarl_minimax.envs.views import Against, Mirrored, Tabulated
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.deep.minimax_dqn import MinimaxDQN
from jaxmarl_minimax.learners.tabular.parallel import InTurn, Uniform
from jaxmarl_minimax.learners.tabular.player import Learner, Player, Seat, Transition
from jaxmarl_minimax.metrics import exact
from jaxmarl_minimax.metrics.episodes import DEFAULT_EPISODES, score
from jaxmarl_minimax.training import worlds


class Context(NamedTuple):
    """The game as functions, and its solution if it has tables."""

    env: ZeroSumEnv
    solution: exact.Values | None


class Run(NamedTuple):
    """One seed. `worst_case` holds the last exact evaluation's values, if there is one."""

    row: Any
    col: Any
    states: Any
    streams: UInt32[Array, "2 2"]  # for training and for the learning curves
    worst_case: Float[Array, "S"] | None


@frozen
class DuelLoop:
    env: MarkovGame | ZeroSumEnv
    row: Learner | MinimaxDQN
    col: Player | MinimaxDQN
    restart: Number
    episodes: int | None = static()
    slow: bool = static()

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        return exact.AXES if isinstance(self.env, MarkovGame) else {}

    @property
    def updates_per_step(self) -> int:
        """A network's update is one gradient step, and a table's one transition."""
        networks = sum(isinstance(player, MinimaxDQN) for player in (self.row, self.col))
        return networks + self._parallel * sum(isinstance(x, Learner) for x in (self.row, self.col))

    def prepare(self) -> Context:
        solution = exact.solve(self.env, self.slow) if isinstance(self.env, MarkovGame) else None
        return Context(self._functions(), solution)

    def init(self, context: Context, key: Key[Array, ""]) -> Run:
        keys = random.split(key, 5)
        (env,), (row, col) = for_training(context.env), self._sides()
        states = worlds.start(env, keys[0], self._parallel)
        return Run(
            row.init(keys[1], env, states, self._parallel),
            col.init(keys[2], Mirrored(env), states, self._parallel),
            states,
            jax.random.key_data(keys[3:]),
            None if context.solution is None else context.solution.values,
        )

    def advance(self, context: Context, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        (env,) = for_training(context.env)

        def take_step(step: Array, run: Run) -> Run:
            return self._step(env, run, Clock(step, clock.steps))

        return lax.fori_loop(jnp.int32(clock.step), stop, take_step, run)

    def evaluate(self, context: Context, run: Run) -> tuple[Run, dict[str, Array]]:
        if context.solution is None or run.worst_case is None:
            return run, self._sampled_metrics(context.env, run)
        game: Any = self.env
        values = self._sides()[0].tabulate(run.row, context.env, len(game.initial))[1]
        worst_case, metrics = exact.score(
            game, self.slow, context.solution, self.policies(run), values, run.worst_case
        )
        return run._replace(worst_case=worst_case), metrics

    def policies(self, run: Run) -> dict[str, Array]:
        kept = by_path({"network": run.row.params}) if isinstance(self.row, MinimaxDQN) else {}
        if isinstance(self.env, MarkovGame):
            env, (row, col), states = self._functions(), self._sides(), len(self.env.initial)
            kept["row"] = row.tabulate(run.row, env, states)[0]
            kept["col"] = col.tabulate(run.col, Mirrored(env), states)[0]
        return kept

    def tables(self, run: Run) -> tuple[Any, ...]:
        pairs = (self.row, run.row), (self.col, run.col)
        return tuple(x.learnt if isinstance(player, MinimaxDQN) else x for player, x in pairs)

    def policy(self, policies: dict[str, Array]) -> Any:
        if isinstance(self.env, MarkovGame):
            return policies["row"]
        learner: Any = self.row
        return learner.policy(learner.params_from(policies, self.env), self.env)

    @property
    def _parallel(self) -> int:
        return next(x.parallel for x in (self.row, self.col) if isinstance(x, MinimaxDQN))

    def _functions(self) -> ZeroSumEnv:
        return Tabulated.of(self.env) if isinstance(self.env, MarkovGame) else self.env

    def _sides(self) -> list[Any]:
        """Both players, as ones that act in many worlds at once."""
        seats = Seat.pair(self.env) if isinstance(self.env, MarkovGame) else (None, None)
        return [_side(*pair) for pair in zip((self.row, self.col), seats, strict=True)]

    def _step(self, env: ZeroSumEnv, run: Run, clock: Clock) -> Run:
        (row, col), other_side = self._sides(), Mirrored(env)
        key = random.fold_in(jax.random.wrap_key_data(run.streams[0]), clock.step)
        keys = iter(random.split(key, 7))
        a = draw(next(keys), row.behaviour(run.row, env, run.states, clock))
        b = draw(next(keys), col.behaviour(run.col, other_side, run.states, clock))
        step = jax.vmap(env.step)(random.split(next(keys), len(a)), run.states, a, b)
        cut_short = random.uniform(next(keys), a.shape) < self.restart
        over = step.terminated | step.truncated | cut_short
        discount = jnp.where(step.terminated, 0.0, env.discount)
        played = Transition(run.states, a, b, step.reward.astype(float), discount, step.state)
        return run._replace(
            row=row.update(run.row, env, next(keys), played, over, clock),
            col=col.update(run.col, other_side, next(keys), played.mirrored(), over, clock),
            states=worlds.restart(env, next(keys), step.state, over),
        )

    def _sampled_metrics(self, env: ZeroSumEnv, run: Run) -> dict[str, Array]:
        learner: Any = self.row
        key, episodes = jax.random.wrap_key_data(run.streams[1]), self.episodes or DEFAULT_EPISODES
        challenge = Against(env, learner.policy(run.row.params, env))
        starts = worlds.start(env, key, episodes)
        return {
            "against_random": score(challenge, None, key, episodes)["value"],
            "value": learner.solve(run.row.params, env, starts).value.mean(),
        }


def _side(player: Player | MinimaxDQN, seat: Seat | None) -> Any:
    if isinstance(player, MinimaxDQN):
        return player
    return Uniform() if seat is None else InTurn(player, seat)
