"""Tabular players on a Markov game, one step at a time, in one kernel."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, UInt32

from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock, Number
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.sampling import Simulator, choose
from jaxmarl_minimax.kernels import kernel, random
from jaxmarl_minimax.kernels.philox import Words, philox, random_loop
from jaxmarl_minimax.kernels.prefetch import prefetched
from jaxmarl_minimax.learners.tabular.player import Learner, Player, Rescalable, Seat, Transition
from jaxmarl_minimax.metrics import exact

_RESET_STREAM = 1
_ENDED, _WAITING = -1, -2
_LIFT = 2.0**64


class Context(NamedTuple):
    """What all the seeds of an experiment share."""

    simulator: Simulator
    solution: exact.Values
    tiny: Bool[Array, ""]


class Play(NamedTuple):
    """What a step changes. `spare` is the last step's last random word.

    Between games, `state` is `_ENDED` if one was played out, and otherwise `_WAITING`.
    """

    tables: Any
    opponent_tables: Any
    state: Int[Array, ""]
    spare: UInt32[Array, ""]


class Run(NamedTuple):
    """One seed. `worst_case` holds the last evaluation's values, from which the next one starts."""

    play: Play
    stream: UInt32[Array, "2"]
    worst_case: Float[Array, "S"]


@frozen
class TabularLoop:
    game: MarkovGame
    row: Learner
    col: Player
    restart: Number
    slow: bool = static()

    axes = exact.AXES

    @property
    def updates_per_step(self) -> int:
        return 1 + isinstance(self.col, Learner)

    def prepare(self) -> Context:
        return Context(Simulator.of(self.game), exact.solve(self.game, self.slow), self._tiny)

    def init(self, context: Context, key: Key[Array, ""]) -> Run:
        play_key, row_key, col_key = random.split(key, 3)
        row_seat, col_seat = Seat.pair(self.game)
        tables = self.row.init(row_key, row_seat), self.col.init(col_key, col_seat)
        play = Play(*tables, jnp.int32(_WAITING), jnp.uint32(0))
        return Run(play, jax.random.key_data(play_key)[:2], context.solution.values)

    def advance(self, context: Context, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        """Play from `clock.step` to `stop`. How a run is cut into calls does not change it."""
        lift = self._lift(context.tiny)
        return run._replace(
            play=_play(run.play, run.stream, self, context.simulator, lift, clock, stop)
        )

    def evaluate(self, context: Context, run: Run) -> tuple[Run, dict[str, Array]]:
        policies, values = self.policies(run), self.row.values(run.play.tables)
        values = values / self._lift(context.tiny)
        worst_case, metrics = exact.score(
            self.game, self.slow, context.solution, policies, values, run.worst_case
        )
        return run._replace(worst_case=worst_case), metrics

    def policies(self, run: Run) -> dict[str, Array]:
        row_seat, col_seat = Seat.pair(self.game)
        return {
            "row": self.row.policy(run.play.tables, row_seat),
            "col": self.col.policy(run.play.opponent_tables, col_seat),
        }

    def tables(self, run: Run) -> tuple[Any, Any]:
        unit = 1 / self._lift(self._tiny)
        row, col = (
            player.rescaled(tables, unit) if isinstance(player, Rescalable) else tables
            for player, tables in zip((self.row, self.col), run.play, strict=False)
        )
        return row, col

    def policy(self, policies: dict[str, Array]) -> Float[Array, "S A"]:
        return policies["row"]

    @property
    def _tiny(self) -> Bool[Array, ""]:
        """Whether a late update of Q, which is far smaller than a reward, might underflow."""
        return jnp.abs(self.game.reward).max() < _LIFT**-0.5

    def _lift(self, tiny: Bool[Array, ""]) -> Float[Array, ""]:
        """What the rewards are multiplied by in training. It is exact, and the curves undo it."""
        for player in (self.row, self.col):
            tiny &= isinstance(player, Rescalable) and player.is_scale_free()
        return jnp.where(tiny, _LIFT, 1).astype(self.game.reward.dtype)


@kernel
def _play(
    play: Play,
    stream: UInt32[Array, "2"],
    loop: TabularLoop,
    simulator: Simulator,
    lift: Float[Array, ""],
    start: Clock,
    stop: Int[Array, ""],
) -> Play:
    row, col, (row_seat, col_seat) = loop.row, loop.col, Seat.pair(loop.game)
    restart_below = jnp.int32(loop.restart * 2**30)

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
        tables = jax.tree.leaves((row_tables, col_tables, simulator.outcomes))
        successor = prefetched(
            successor, [x for x in tables if x.shape[:1] == loop.game.initial.shape]
        )
        truncated = (bits[3] >> 2).astype(jnp.int32) < restart_below
        discount = jnp.where(terminated, 0, loop.game.discount)
        played = Transition(state, a, b, reward * lift, discount, successor)
        return Play(
            row.update(row_tables, row_seat, played, clock),
            col.update(col_tables, col_seat, played.mirrored(), clock),
            jnp.where(terminated, _ENDED, jnp.where(truncated, _WAITING, successor)),
            bits[3],
        )

    return random_loop(stream, jnp.int32(start.step), stop, take_step, play)
