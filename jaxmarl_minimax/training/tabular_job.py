"""Tabular players on a Markov game, one step at a time, in one kernel."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree, UInt32

from jaxmarl_minimax.core.schedules import Clock, Number
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.sampling import Simulator, choose
from jaxmarl_minimax.envs.teams import SIDES
from jaxmarl_minimax.kernels import kernel, random
from jaxmarl_minimax.kernels.philox import Words, philox, random_loop
from jaxmarl_minimax.kernels.prefetch import prefetched
from jaxmarl_minimax.learners.tabular.planning import Planner, plan_if_due, steps_to_plan
from jaxmarl_minimax.learners.tabular.player import (
    HasSpareTables,
    Learner,
    Player,
    Rescalable,
    Seat,
    Transition,
)
from jaxmarl_minimax.metrics import exact
from jaxmarl_minimax.metrics.snapshot import Metric, measure, split_tables

_RESET_STREAM = 1
_ENDED, _WAITING = -1, -2
_LIFT = 2.0**64


class Context(NamedTuple):
    """What all the seeds of an experiment share."""

    simulator: Simulator
    truth: exact.Truth
    tiny: Bool[Array, ""]


class Play(NamedTuple):
    """What a step changes. `spare` is the last step's last random word.

    Between games, `state` is `_ENDED` if one was played out, and otherwise `_WAITING`.
    """

    row: PyTree
    col: PyTree
    state: Int[Array, ""]
    spare: UInt32[Array, ""]


class Rules(NamedTuple):
    """What a step reads."""

    game: MarkovGame
    row: Player
    col: Player
    restart: Number


class Run(NamedTuple):
    """One seed."""

    play: Play
    stream: UInt32[Array, "2"]
    worst_case: exact.WorstCase


@dataclasses.dataclass(frozen=True)
class TabularJob:
    """The fields are `Experiment`'s, with a player for each side."""

    game: MarkovGame
    players: Mapping[str, Player]
    player: str
    restart: Number
    metrics: Mapping[str, Metric]
    slow: bool

    agent_steps = None

    @property
    def updates_per_step(self) -> int:
        return sum(isinstance(player, Learner) for player in self.players.values())

    def prepare(self) -> Context:
        truth = exact.Truth.of(self.game, self.slow, bool(self.metrics))
        return Context(Simulator.of(self.game), truth, self._tiny)

    def init(self, context: Context, key: Key[Array, ""]) -> Run:
        play_key, *keys = random.split(key, 3)
        seats = zip(keys, Seat.pair(self.game), strict=True)
        row, col = (self.players[seat.player].init(key, seat) for key, seat in seats)
        play = Play(row, col, jnp.int32(_WAITING), jnp.uint32(0))
        return Run(play, jax.random.key_data(play_key)[:2], context.truth.first_guess)

    def warm_start(self, context: Context, run: Run, params: Mapping[str, PyTree]) -> Run:
        tables = self._rescaled(params, self._lift(context.tiny))
        return run._replace(play=run.play._replace(**tables))

    def advance(self, context: Context, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        rules = Rules(self.game, self.players["row"], self.players["col"], self.restart)
        lift, seats = self._lift(context.tiny), Seat.pair(self.game)
        planners = [x for x in self.players.values() if isinstance(x, Planner)]

        def play_until(play: Play, start: Clock, end: Array) -> Play:
            return _play(play, run.stream, rules, context.simulator, lift, start, end)

        def play_and_plan(loop: tuple[Clock, Play]) -> tuple[Clock, Play]:
            start, play = loop
            waits = [stop - start.step, *(steps_to_plan(x, start) for x in planners)]
            end = start.step + jnp.stack(waits).min()
            play, last = play_until(play, start, end), start._replace(step=end - 1)
            row = plan_if_due(rules.row, play.row, seats[0], last)
            col = plan_if_due(rules.col, play.col, seats[1], last)
            return start._replace(step=end), play._replace(row=row, col=col)

        if not planners:
            return run._replace(play=play_until(run.play, clock, stop))
        first = Clock(*map(jnp.int32, clock)), run.play
        _, play = lax.while_loop(lambda loop: loop[0].step < stop, play_and_plan, first)
        return run._replace(play=play)

    def evaluate(self, context: Context, run: Run) -> tuple[Run, dict[str, Array]]:
        learner, lift, truth = self.players[self.player], self._lift(context.tiny), context.truth
        assert isinstance(learner, Learner)
        values = learner.values(getattr(run.play, self.player)) / lift
        tables = split_tables(self._rescaled(_by_side(run.play), 1 / lift), self.player, 2)
        key = jax.random.wrap_key_data(~run.stream, impl="threefry2x32")
        snapshot = exact.ExactSnapshot(
            *(self.game, self.player, *tables, self.policy_tables(run), key, truth.solution),
            *(truth, values, run.worst_case, self.slow),
        )
        metrics = exact.curves(snapshot) | measure(self.metrics, snapshot)
        return run._replace(worst_case=snapshot.worst_case), metrics

    def params(self, run: Run) -> dict[str, PyTree]:
        """Each side's tables, in the game's own units."""
        return self._rescaled(_by_side(run.play), 1 / self._lift(self._tiny))

    learnt = params

    def policy_tables(self, run: Run) -> dict[str, Float[Array, "S _actions"]]:
        seats = zip(SIDES, Seat.pair(self.game), strict=True)
        return {k: self.players[k].policy(getattr(run.play, k), seat) for k, seat in seats}

    def _rescaled(
        self, tables: Mapping[str, PyTree], factor: Float[Array, ""]
    ) -> dict[str, PyTree]:
        players = {side: self.players[side] for side in tables}
        return {
            side: x.rescaled(tables[side], factor) if isinstance(x, Rescalable) else tables[side]
            for side, x in players.items()
        }

    @property
    def _tiny(self) -> Bool[Array, ""]:
        """Whether a late update of Q, which is far smaller than a reward, might underflow."""
        return jnp.abs(self.game.reward).max() < _LIFT**-0.5

    def _lift(self, tiny: Bool[Array, ""]) -> Float[Array, ""]:
        """What the rewards are multiplied by in training. It is exact, and the curves undo it."""
        for player in self.players.values():
            tiny &= isinstance(player, Rescalable) and player.is_scale_free()
        return jnp.where(tiny, _LIFT, 1).astype(self.game.reward.dtype)


def _by_side(play: Play) -> dict[str, PyTree]:
    return {"row": play.row, "col": play.col}


def _in_use(player: Player, tables: PyTree) -> PyTree:
    return player.in_use(tables) if isinstance(player, HasSpareTables) else tables


@kernel
def _play(
    play: Play,
    stream: UInt32[Array, "2"],
    rules: Rules,
    simulator: Simulator,
    lift: Float[Array, ""],
    start: Clock,
    stop: Int[Array, ""],
) -> Play:
    row, col, (row_seat, col_seat) = rules.row, rules.col, Seat.pair(rules.game)
    restart_below = jnp.int32(rules.restart * 2**30)

    def first_state(step: Array, play: Play) -> Array:
        # A game that ended had no use for the word that decides restarts. That saves a draw.
        word = lax.cond(
            play.state == _ENDED, lambda: play.spare, lambda: philox(stream, step, _RESET_STREAM)[0]
        )
        return simulator.reset(word)

    def take_step(step: Array, bits: Words, play: Play) -> Play:
        row_tables, col_tables, state, _ = play
        clock = Clock(step, start.steps)
        state = lax.cond(state < 0, lambda: first_state(step, play), lambda: state)
        a = choose(bits[0], row.behaviour(row_tables, row_seat, state, clock))
        b = choose(bits[1], col.behaviour(col_tables, col_seat, state, clock))
        reward, successor, terminated = simulator.step(bits[2], state, a, b)
        tables = jax.tree.leaves(
            (_in_use(row, row_tables), _in_use(col, col_tables), simulator.outcomes)
        )
        successor = prefetched(
            successor, [x for x in tables if x.shape[:1] == rules.game.initial.shape]
        )
        truncated = (bits[3] >> 2).astype(jnp.int32) < restart_below
        discount = jnp.where(terminated, 0, rules.game.discount)
        played = Transition(state, a, b, reward * lift, discount, successor)
        return Play(
            row.update(row_tables, row_seat, played, clock),
            col.update(col_tables, col_seat, played.mirrored(), clock),
            jnp.where(terminated, _ENDED, jnp.where(truncated, _WAITING, successor)),
            bits[3],
        )

    return random_loop(stream, jnp.int32(start.step), stop, take_step, play)
