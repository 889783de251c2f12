"""The loop that joins a game to its players."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Float, Int, Key, UInt32

from jaxmarl_minimax import checks
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.sampling import Simulator, choose
from jaxmarl_minimax.kernels import kernel
from jaxmarl_minimax.kernels.philox import Words, philox, random_loop
from jaxmarl_minimax.learners.fixed import FixedPlayer
from jaxmarl_minimax.learners.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.player import Learner, Player, Seat, Transition
from jaxmarl_minimax.learners.schedules import Clock, Number
from jaxmarl_minimax.pytree import assign, frozen
from jaxmarl_minimax.solvers.response import as_policy, best_response, shortfall
from jaxmarl_minimax.solvers.shapley import GameSolution, solve_game

DEFAULT_RESTART = 0.005
_RESET_STREAM = 1
_CURVE_TOLERANCE = 1e-5


class Context(NamedTuple):
    """What all the seeds of an experiment share."""

    simulator: Simulator
    solution: GameSolution


class Play(NamedTuple):
    """What a step changes. `state` is -1 between games."""

    tables: Any
    opponent_tables: Any
    state: Int[Array, ""]


class Run(NamedTuple):
    """One seed. `worst_case` holds the last evaluation's values, from which the next one starts."""

    play: Play
    stream: UInt32[Array, "2"]
    worst_case: Float[Array, "S"]


@frozen
class Experiment:
    """A learner, which plays the rows of a game, and its opponent.

    Attributes:
        env: The game.
        learner: The row player, whose policy is scored.
        opponent: `"self"`, a second learner with the same settings and its own tables; `"random"`;
            a fixed policy, `[S, B]` or `[B]`; or another learner.
        restart: The chance, after each step, of cutting a game short to begin a new one. It frees
            learners from states that they cannot leave, and does not bias their targets.
    """

    env: MarkovGame
    learner: Learner
    opponent: Player | None
    restart: Number

    def __init__(
        self,
        env: MarkovGame,
        learner: Learner = MinimaxQ(),  # noqa: B008 (it is frozen)
        opponent: Player | str | ArrayLike | Sequence[Any] | None = "self",
        restart: Number = DEFAULT_RESTART,
    ) -> None:
        if not isinstance(env, MarkovGame):
            raise ValueError(f"env must be a MarkovGame, such as make('soccer'), not {env!r}")
        if isinstance(learner, type) or not isinstance(learner, Learner):
            raise ValueError(f"learner must be a learner, such as MinimaxQ(), not {learner!r}")
        checks.check_number("restart", restart, 0, 1)
        assign(self, env=env, learner=learner, opponent=_player(opponent, env), restart=restart)

    @property
    def players(self) -> tuple[Player, Player]:
        return self.learner, self.learner if self.opponent is None else self.opponent

    @property
    def seats(self) -> tuple[Seat, Seat]:
        game = self.env
        return (
            Seat(game.row_legal, game.col_legal, game.discount, game.masked),
            Seat(game.col_legal, game.row_legal, game.discount, game.masked),
        )

    @property
    def updates_per_step(self) -> int:
        return sum(isinstance(player, Learner) for player in self.players)

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """Names for the axes of those metrics that are not scalars."""
        return {"start_policy": ("action",), "opponent_start_policy": ("opponent_action",)}

    def prepare(self) -> Context:
        if self.env.reward.dtype.itemsize > jnp.result_type(float).itemsize:
            raise ValueError("this game is float64: train it inside jax.enable_x64(True) too")
        return Context(Simulator.of(self.env), solve_game(self.env))

    def init(self, context: Context, key: Key[Array, ""]) -> Run:
        play_key, row_key, col_key = jax.random.split(key, 3)
        (row, col), (row_seat, col_seat) = self.players, self.seats
        play = Play(row.init(row_key, row_seat), col.init(col_key, col_seat), jnp.int32(-1))
        return Run(play, jax.random.key_data(play_key)[:2], context.solution.values)

    def advance(self, context: Context, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        """Play from `clock.step` to `stop`. How a run is cut into calls does not change it."""
        return run._replace(play=_play(run.play, run.stream, self, context.simulator, clock, stop))

    def evaluate(self, context: Context, run: Run) -> tuple[Run, dict[str, Array]]:
        game, exact = self.env, context.solution
        policies, values = self.policies(run), self.learner.values(run.play.tables)
        response = best_response(
            game, policies["row"], start=run.worst_case, tolerance=_CURVE_TOLERANCE
        )
        start = jnp.argmax(game.initial)
        return run._replace(worst_case=response.values), {
            "exploitability": shortfall(exact, response, "row"),
            "value": (game.initial * values).sum(),
            "value_error": jnp.abs(values - exact.values).mean(),
            "start_policy": policies["row"][start],
            "opponent_start_policy": policies["col"][start],
        }

    def policies(self, run: Run) -> dict[str, Array]:
        (row, col), (row_seat, col_seat) = self.players, self.seats
        return {
            "row": row.policy(run.play.tables, row_seat),
            "col": col.policy(run.play.opponent_tables, col_seat),
        }


@kernel
def _play(
    play: Play,
    stream: UInt32[Array, "2"],
    experiment: Experiment,
    simulator: Simulator,
    start: Clock,
    stop: Int[Array, ""],
) -> Play:
    (row, col), (row_seat, col_seat) = experiment.players, experiment.seats
    restart_below = jnp.int32(experiment.restart * 2**30)

    def take_step(step: Array, bits: Words, play: Play) -> Play:
        row_tables, col_tables, state = play
        clock = Clock(step, start.steps)
        state = lax.cond(
            state < 0,
            lambda: simulator.reset(philox(stream, step, _RESET_STREAM)[0]),
            lambda: state,
        )
        a = choose(bits[0], row.behaviour(row_tables, row_seat, state, clock))
        b = choose(bits[1], col.behaviour(col_tables, col_seat, state, clock))
        reward, successor, terminated = simulator.step(bits[2], state, a, b)
        truncated = (bits[3] >> 2).astype(jnp.int32) < restart_below
        discount = jnp.where(terminated, 0, experiment.env.discount)
        seen_by_row = Transition(state, a, b, reward, discount, successor)
        seen_by_col = Transition(state, b, a, -reward, discount, successor)
        return Play(
            row.update(row_tables, row_seat, seen_by_row, clock),
            col.update(col_tables, col_seat, seen_by_col, clock),
            jnp.where(terminated | truncated, -1, successor),
        )

    return random_loop(stream, jnp.int32(start.step), stop, take_step, play)


def _player(opponent: Any, game: MarkovGame) -> Player | None:
    if isinstance(opponent, str):
        checks.check_choice("opponent", opponent, ["self", "random"])
        return FixedPlayer(None) if opponent == "random" else None
    if isinstance(opponent, type):
        raise ValueError(f"opponent must be an instance, such as MinimaxQ(), not {opponent!r}")
    if opponent is None or isinstance(opponent, Player):
        return opponent
    policy = as_policy("opponent", opponent, game.col_legal)
    checks.check_shape("opponent", policy, game.col_legal.shape, "[S, B]")
    return FixedPlayer(policy)
