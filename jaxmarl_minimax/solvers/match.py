"""How two policies fare against each other, from the game's tables."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Numbers, Table
from jaxmarl_minimax.core.pytree import frozen, in_any_run, select
from jaxmarl_minimax.solvers import bellman, mdp, occupancy
from jaxmarl_minimax.solvers.bellman import Game
from jaxmarl_minimax.solvers.direct import fallback
from jaxmarl_minimax.solvers.response import as_policy


@frozen
class Score:
    """One game's prospects for the row player.

    Attributes:
        value: Its expected discounted payoff.
        win: The chance that the game ends with its undiscounted total above 0.
        loss: The chance that it ends with that total below 0.
        length: The expected number of steps, which is infinite if play may go on for ever.
        exact: False where `win` and `loss` come from sampled episodes. The rest never do.
    """

    value: Float[Array, "*batch"]
    win: Float[Array, "*batch"]
    loss: Float[Array, "*batch"]
    length: Float[Array, "*batch"]
    exact: Bool[Array, "*batch"]

    @property
    def draw(self) -> Float[Array, "*batch"]:
        """The chance of neither a win nor a loss."""
        return jnp.maximum(1 - self.win - self.loss, 0)

    @property
    def percent_won(self) -> Float[Array, "*batch"]:
        """Of the games decided; NaN if none is."""
        return 100 * self.win / (self.win + self.loss)

    def games_decided(self, steps: float) -> Float[Array, "*batch"]:
        """How many games are won or lost in a long match of this many steps."""
        return steps * (self.win + self.loss) / self.length


def match(
    game: Game,
    row: Table,
    col: Table,
    *,
    episodes: int = 100_000,
    seed: checks.Seed = 0,
) -> Score:
    """Play `row` against `col`, calling a draw after each step with probability 1 - discount.

    Leading axes broadcast, so `match(game, rows[:, None], cols)` is a cross-play table.

    Args:
        game: A `MarkovGame`.
        row: The row player's policy, `[..., S, A]`; or `[A]`, the same in every state.
        col: The column player's.
        episodes: How many to sample for `win` and `loss`, if running totals are too many to list.
        seed: Which episodes: a whole number, or a JAX key.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> match(jm.make("rock-paper-scissors"), [1, 0, 0], [0.5, 0.125, 0.375]).percent_won.item()
        75.0
    """
    tolerance = bellman.checked_tolerance(game)
    checks.check_count("episodes", episodes, 1, 10**8)
    entropy = jax.random.key_data(checks.seed_key(seed))[::-1]  # to NumPy, [n, 0] is the seed n
    row, col = as_policy("row", row, game.row_legal), as_policy("col", col, game.col_legal)
    limit, possible, slow = fallback.Handover.of(game, bellman.MAX_ITERATIONS)
    figures, solved = _iterated(game, row, col, tolerance, limit, slow)
    figures = fallback.unless_solved(figures, solved, possible, _solved_directly, (game,), row, col)
    # So far the last reward has decided each game, which is right only if it is the only one.
    figures["exact"], winner = jnp.ones_like(solved), functools.partial(_winner, episodes)
    unsolved, running = jnp.zeros_like(solved), _scores_along_the_way(game)
    items = row, col, figures["length"][..., None, None]
    shared = game, entropy
    return Score(**fallback.unless_solved(figures, unsolved, running, winner, shared, *items))


def expected_payoff(
    game: Game,
    row: Float[Array, "S A"],
    col: Float[Array, "S B"],
    bounds: tuple[Float[Array, "S"], Float[Array, "S"]],
    guess: Float[Array, "S"],
    tolerance: float | Float[Array, ""],
    slow: bool,
) -> tuple[Float[Array, ""], Float[Array, "S"]]:
    """`match`'s `value` alone, and a better `guess` at the pair's values for the next call.

    `bounds` are the two policies' worst-case values. For `slow`, see `Handover`.
    """
    limit, possible, slow = fallback.Handover.of(game, bellman.MAX_ITERATIONS, slow)
    model, search = mdp.Model.of(game, slow), mdp.Search(guess, tolerance, limit)
    iterate = functools.partial(mdp.evaluate, game, model, search, row, col)
    if _can_push(slow):
        pushed = occupancy.payoff_between(game, model.backup, row, col, *bounds, tolerance)
        return _unless_given_up(jnp.isnan(pushed), (pushed, guess), iterate)
    solve, (value, values) = functools.partial(_solved_directly, figures=["value"]), iterate()
    answer, solved = {"value": value}, ~jnp.isnan(value)
    found = fallback.unless_solved(answer, solved, possible, solve, (game,), row, col)
    return found["value"], values


def _can_push(slow: bool) -> bool:
    return not slow and jax.default_backend() == "cpu"


def _unless_given_up[T](gave_up: Bool[Array, "*batch"], pushed: T, iterate: Callable[[], T]) -> T:
    return select(gave_up, lax.cond(in_any_run(gave_up.any()), iterate, lambda: pushed), pushed)


def _rewards(game: Game) -> dict[str, Numbers]:
    """Each figure is the pair's value in the same game with other rewards."""
    win, loss = (game.terminal & (sign * game.reward > 0) for sign in (1, -1))
    return {"value": game.reward, "win": win, "loss": loss, "length": game.prob > 0}


def _scores_along_the_way(game: Game) -> bellman.Flag:
    if not checks.is_traced(game):
        game = jax.device_get(game)
    ends = bellman.any_possible(game, game.terminal)
    return ends & bellman.any_possible(game, ~game.terminal & (game.reward != 0))


@functools.partial(jax.jit, static_argnames="slow")
def _iterated(
    game: Game, row: Array, col: Array, tolerance: ArrayLike, max_iterations: ArrayLike, slow: bool
) -> tuple[fallback.Answer, Bool[Array, "*batch"]]:
    shape = jnp.broadcast_shapes(row.shape[:-2], col.shape[:-2])
    row, col = (x.reshape((1,) * (len(shape) + 2 - x.ndim) + x.shape) for x in (row, col))
    search = mdp.Search(jnp.zeros_like(game.initial), tolerance, max_iterations)
    model = mdp.Model.of(game, slow)
    models = {name: model.paying(game, jnp.asarray(x)) for name, x in _rewards(game).items()}

    def total(model: mdp.Model) -> Float[Array, "*batch"]:
        evaluate = functools.partial(mdp.evaluate, game, model, search)
        return jnp.vectorize(evaluate, signature="(s,a),(s,b)->(),(s)")(row, col)[0]

    def iterate() -> Float[Array, "*batch figures"]:
        return jnp.stack([total(x) for x in models.values()], -1)

    if _can_push(slow):
        rewards = [x.backup.reward for x in models.values()]
        push = functools.partial(occupancy.payoffs, game, model.backup, rewards, tolerance / 10)
        pushed = jnp.vectorize(push, signature="(s,a),(s,b)->(f)")(row, col)
        totals = _unless_given_up(jnp.isnan(pushed).any(-1), pushed, iterate)
    else:
        totals = iterate()
    return dict(zip(models, jnp.unstack(totals, axis=-1), strict=True)), ~jnp.isnan(totals).any(-1)


def _solved_directly(
    game: Game, row: np.ndarray, col: np.ndarray, figures: Sequence[str] = ()
) -> fallback.HostAnswer:
    from jaxmarl_minimax.solvers.direct.policy_iteration import best_reply
    from jaxmarl_minimax.solvers.direct.process import Process, start_value

    def total(reward: Numbers) -> float:
        chain = Process.of(game, reward).discounted_as(game).played(row).played(col)
        process = chain._replace(reward=chain.reward[:, None], ending=chain.ending[:, None])
        return start_value(game, best_reply(process, np.ones((len(row), 1), bool)).values)

    rewards = _rewards(game)
    sound = np.isfinite(row).all() and np.isfinite(col).all()
    return {name: total(rewards[name]) for name in figures or rewards if sound}


def _winner(
    episodes: int,
    game: Game,
    seed: np.ndarray,
    row: np.ndarray,
    col: np.ndarray,
    length: np.ndarray,
) -> fallback.HostAnswer:
    from jaxmarl_minimax.solvers.direct.winner import chances

    joint = row.astype(float)[:, :, None] * col[:, None, :]
    try:
        return chances(game, joint, length.item(), episodes, seed)._asdict()
    except MemoryError:  # the last reward's winner must not stand in
        return {"win": np.nan, "loss": np.nan}
