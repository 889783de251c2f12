"""What Shapley's iteration and best responses share. All of it runs in a kernel's float64."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int, Shaped, UInt32

from jaxmarl_minimax.core import checks

Flag = bool | np.bool | Bool[Array, ""]  # known on the host, unless the game is traced
Values = Float[Array, "S"]

MAX_ITERATIONS = 100_000
UNDISCOUNTED_HORIZON = 1000  # what a tolerance is divided by, for want of 1 / (1 - discount)
ROUNDING = 1e-14  # of a sum in float64, as a share of the size of its terms

SLOW_DISCOUNT = 0.9995
_FEW_OUTCOMES = 32


@runtime_checkable
class Game(Protocol):
    """The tables of a `MarkovGame`."""

    @property
    def reward(self) -> Float[Array, "S A B K"]: ...
    @property
    def successor(self) -> Int[Array, "S A B K"]: ...
    @property
    def prob(self) -> Float[Array, "S A B K"]: ...
    @property
    def terminal(self) -> Bool[Array, "S A B K"]: ...
    @property
    def row_legal(self) -> Bool[Array, "S A"]: ...
    @property
    def col_legal(self) -> Bool[Array, "S B"]: ...
    @property
    def initial(self) -> Float[Array, "S"]: ...
    @property
    def discount(self) -> Float[Array, ""]: ...


class Backup(NamedTuple):
    """An affine map from state values to action values: `reward + sum(weight * values[successor])`.

    Outcomes come first and states last, so that sums run over long contiguous rows.
    """

    reward: Float[Array, "*actions S"]
    weight: Float[Array, "K *actions S"]
    successor: UInt32[Array, "K *actions S"]

    @classmethod
    def of(cls, game: Game, reward: Shaped[Array, "S A B K"]) -> "Backup":
        """The game's own, with actions `[A, B]`, paying `reward`."""
        prob = outcome_probabilities(game)
        weight = jnp.where(game.terminal, 0, prob * game.discount)
        successor = jnp.where(weight > 0, game.successor, 0).astype(jnp.uint32)
        return cls(_expected(prob, reward), weight.swapaxes(0, -1), successor.swapaxes(0, -1))

    def played(self, row: Float[Array, "S A"], col: Float[Array, "S B"]) -> "Backup":
        """The map from state values to state values, once both policies are fixed."""
        joint, outcomes = normalised(row).T[:, None] * normalised(col).T[None], (-1, len(row))
        weight = (joint[None] * self.weight).reshape(outcomes)
        return Backup((joint * self.reward).sum((0, 1)), weight, self.successor.reshape(outcomes))

    def __call__(self, values: Values) -> Float[Array, "*actions S"]:
        def worth(weight: Array, successor: Array) -> Array:
            at = values.at[successor]
            return weight * at.get(mode="promise_in_bounds", wrap_negative_indices=False)

        if len(self.weight) > _FEW_OUTCOMES:
            return self.reward + worth(self.weight, self.successor).sum(0)
        # Unrolled, the lookups and their sum compile into a single pass.
        return sum(map(worth, self.weight, self.successor), self.reward)

    def sizes(self, values: Values) -> Float[Array, "*actions S"]:
        """The sum of the sizes of the terms of `self(values)`."""
        return self._replace(reward=jnp.abs(self.reward))(jnp.abs(values))


class Accuracy(NamedTuple):
    """How far a backup may still move each value, once that value has converged.

    A residual lasts for `horizon` steps. It is measured against the terms of its own state's
    backup, or of the start's if they are larger, so neither a penalty nor a distant prize matters.
    """

    tolerance: ArrayLike
    horizon: Float[Array, ""]
    initial: Float[Array, "S"]
    smallest_reward: Float[Array, ""]

    def allowed(self, values: Values, sizes: Values) -> Values:
        # Without a floor, a value that decays to 0 would never settle.
        floor = jnp.maximum((self.initial * sizes).sum(), 1e-30 * self.smallest_reward)
        spread = values.max() - values.min()
        return allowed_change(self.tolerance, self.horizon, jnp.maximum(sizes, floor), spread)


def allowed_change(
    tolerance: ArrayLike,
    horizon: Float[Array, ""],
    sizes: Float[Array, "*states"],
    spread: Float[Array, ""],
) -> Float[Array, "*states"]:
    """See `Accuracy`. `spread` is the range of all the values."""
    # An offset that all rewards share says nothing about the accuracy that policies need.
    share = jnp.minimum(sizes / horizon, spread)
    return jnp.maximum(tolerance * share, ROUNDING * sizes)


class FixedPoint(NamedTuple):
    """Where an iteration stands."""

    values: Values
    residual: Float[Array, ""]
    converged: Bool[Array, ""]


def iterate[Search](
    improve: Callable[[Search, Int[Array, ""]], tuple[Search, FixedPoint]],
    start: Search,
    states: int,
    max_iterations: ArrayLike,
) -> tuple[Search, FixedPoint, Int[Array, ""]]:
    """Repeat `improve(search, iteration)`. The values are NaN unless they converge."""

    def step(loop: tuple[Search, FixedPoint, Array]) -> tuple[Search, FixedPoint, Array]:
        search, _, iterations = loop
        return *improve(search, iterations), iterations + 1

    def unsettled(loop: tuple[Search, FixedPoint, Array]) -> Array:
        _, status, iterations = loop
        return ~status.converged & (iterations < max_iterations) & jnp.isfinite(status.residual)

    first = FixedPoint(jnp.zeros(states, jnp.float64), jnp.float64(0), jnp.bool(False))
    search, last, iterations = lax.while_loop(unsettled, step, (start, first, jnp.int32(0)))
    converged = last.converged & jnp.isfinite(last.residual)
    values = jnp.where(converged, last.values, jnp.nan)
    return search, FixedPoint(values, last.residual, converged), iterations


def horizon_of(game: Game) -> Float[Array, ""]:
    return horizon_at(game.discount)


def horizon_at(discount: Float[Array, ""]) -> Float[Array, ""]:
    discount = jnp.float64(discount)
    return jnp.where(discount < 1, 1 / (1 - discount), UNDISCOUNTED_HORIZON)


def smallest_reward(reward: Float[Array, "*shape"]) -> Float[Array, ""]:
    """The size of the smallest that is not 0; or 1, if all are."""
    smallest = jnp.where(reward == 0, jnp.inf, jnp.abs(reward)).min()
    return jnp.where(smallest < jnp.inf, smallest, 1)


def may_be_slow(game: Game) -> Flag:
    """Whether play may last too long for an iteration to follow.

    It cannot at a moderate discount, nor where every move leads to a state with a higher number.
    """
    if not checks.is_traced(game.discount) and np.asarray(game.discount) <= SLOW_DISCOUNT:
        return False
    if not checks.is_traced(game):
        game = jax.device_get(game)
    successors = game.successor.reshape(len(game.initial), -1)
    back = successors <= np.arange(len(successors), dtype=np.int32)[:, None]
    returns = any_possible(game, back.reshape(game.terminal.shape) & ~game.terminal)
    return (game.discount > SLOW_DISCOUNT) & returns


def any_possible(game: Game, outcomes: Bool[Array | np.ndarray, "S A B K"]) -> Flag:
    """Whether legal play can have any of these outcomes."""
    found = outcomes & (game.prob > 0)
    if not checks.is_traced(found) and not found.any():
        return found.any()
    return (found.any(-1) & game.row_legal[:, :, None] & game.col_legal[:, None, :]).any()


def outcome_probabilities(game: Game) -> Float[Array, "S A B K"]:
    legal = game.row_legal[:, :, None, None] & game.col_legal[:, None, :, None]
    return jnp.where(legal, normalised(game.prob), 0)


def expected_reward(game: Game, reward: Shaped[Array, "S A B K"]) -> Float[Array, "A B S"]:
    """A `Backup`'s reward, if the game's outcomes paid `reward`."""
    return _expected(outcome_probabilities(game), reward)


def _expected(
    prob: Float[Array, "S A B K"], reward: Shaped[Array, "S A B K"]
) -> Float[Array, "A B S"]:
    return jnp.moveaxis((prob * reward).sum(-1), 0, -1)


def check_game(game: Game) -> None:
    if not hasattr(game, "successor"):
        raise ValueError(
            "game must be a MarkovGame, from make(name) or MarkovGame.from_matrix(payoff),"
            f" not a {type(game).__name__}"
        )


def checked_tolerance(
    game: Game, tolerance: ArrayLike | None = None, max_iterations: ArrayLike = MAX_ITERATIONS
) -> ArrayLike:
    """Check a solver's arguments, and give its tolerance."""
    check_game(game)
    return tolerance_in(game.reward.dtype, tolerance, max_iterations)


def tolerance_in(
    dtype: np.dtype, tolerance: ArrayLike | None, max_iterations: ArrayLike
) -> ArrayLike:
    """The same, for an answer in `dtype`."""
    checks.check_number("max_iterations", max_iterations, 1, checks.LARGEST_COUNT)
    if tolerance is None:
        return 1e-10 if dtype == jnp.float64 else 1e-7
    checks.check_number("tolerance", tolerance, 0)
    return tolerance


def start_value(game: Game, values: Values) -> Float[Array, ""]:
    """`values` averaged over the start distribution."""
    return (normalised(game.initial) * values).sum()


def normalised(prob: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Near discount 1, even float32's rounding of a probability would grow into a visible error."""
    wide = prob.astype(jnp.float64)
    return wide / wide.sum(-1, keepdims=True)
