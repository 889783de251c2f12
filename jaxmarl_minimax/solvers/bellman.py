"""What Shapley's iteration and best responses share. All of it runs in a kernel's float64."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int, Shaped, UInt32

from jaxmarl_minimax.kernels import array_kernel

Values = Float[Array, "S"]
Search = TypeVar("Search")

MAX_ITERATIONS = 100_000
_UNDISCOUNTED_HORIZON = 1000
_ROUNDING = 1e-14
_FEW_OUTCOMES = 32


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
        legal = game.row_legal[:, :, None, None] & game.col_legal[:, None, :, None]
        prob = jnp.where(legal, normalised(game.prob), 0)
        weight = jnp.where(game.terminal, 0, prob * game.discount)
        successor = jnp.where(weight > 0, game.successor, 0).astype(jnp.uint32)
        reward = jnp.moveaxis((prob * reward).sum(-1), 0, -1)
        return cls(reward, weight.swapaxes(0, -1), successor.swapaxes(0, -1))

    def played(self, row: Float[Array, "S A"], col: Float[Array, "S B"]) -> "Backup":
        """The map from state values to state values, once both policies are fixed."""
        odds, outcomes = normalised(row).T[:, None] * normalised(col).T[None], (-1, len(row))
        weight = (odds[None] * self.weight).reshape(outcomes)
        return Backup((odds * self.reward).sum((0, 1)), weight, self.successor.reshape(outcomes))

    def __call__(self, values: Values) -> Float[Array, "*actions S"]:
        def worth(weight: Array, successor: Array) -> Array:
            at = values.at[successor]
            return weight * at.get(mode="promise_in_bounds", wrap_negative_indices=False)

        if len(self.weight) > _FEW_OUTCOMES:
            return self.reward + worth(self.weight, self.successor).sum(0)
        # Spelt out, the lookups and their sum compile into a single pass.
        return sum(map(worth, self.weight, self.successor), self.reward)


# A kernel of its own, so that a batch of policies shares the work.
shared_backup = array_kernel(Backup.of)


class FixedPoint(NamedTuple):
    """Where an iteration stopped. `values` are NaN unless it converged."""

    values: Values
    residual: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


def iterate(
    improve: Callable[[Search, Int[Array, ""]], tuple[Search, Values, Float[Array, ""]]],
    start: Search,
    backup: Backup,
    discount: Float[Array, ""],
    tolerance: ArrayLike,
    max_iterations: ArrayLike,
) -> tuple[Search, FixedPoint]:
    """Repeat `improve(search, iteration)`, which gives the next search, values and their residual.

    Below discount 1, no value is further from the truth than `residual / (1 - discount)`. That
    bound must fall below `tolerance` times the largest value, or the residual to float64's noise.
    """
    horizon = jnp.where(discount < 1, 1 / (1 - jnp.float64(discount)), _UNDISCOUNTED_HORIZON)
    largest_reward = jnp.abs(backup.reward).max()

    def step(loop: tuple[Search, FixedPoint]) -> tuple[Search, FixedPoint]:
        search, values, residual = improve(loop[0], loop[1].iterations)
        scale = jnp.abs(values).max()
        noise = _ROUNDING * jnp.maximum(scale, largest_reward)
        settled = residual <= jnp.maximum(tolerance * scale / horizon, noise)
        converged = jnp.isfinite(noise) & settled
        return search, FixedPoint(values, residual, loop[1].iterations + 1, converged)

    def unsettled(loop: tuple[Search, FixedPoint]) -> Array:
        _, point = loop
        return ~point.converged & (point.iterations < max_iterations) & ~jnp.isnan(point.residual)

    zeros = jnp.zeros(backup.reward.shape[-1], jnp.float64)
    first = FixedPoint(zeros, jnp.float64(jnp.inf), jnp.int32(0), jnp.bool(False))
    search, last = lax.while_loop(unsettled, step, (start, first))
    return search, last._replace(values=jnp.where(last.converged, last.values, jnp.nan))


def check_game(game: Game) -> None:
    if not hasattr(game, "successor"):
        raise ValueError(
            "game must be a MarkovGame, from make(name) or MarkovGame.from_matrix(payoff),"
            f" not a {type(game).__name__}"
        )


def default_tolerance(game: Game) -> float:
    return 1e-10 if game.reward.dtype == jnp.float64 else 1e-7


def start_value(game: Game, values: Values) -> Float[Array, ""]:
    """`values` averaged over the start distribution, in the game's own precision."""
    return (normalised(game.initial) * values).sum().astype(game.reward.dtype)


def normalised(prob: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Near discount 1, even float32's rounding of a probability would grow into a visible error."""
    wide = prob.astype(jnp.float64)
    return wide / wide.sum(-1, keepdims=True)
