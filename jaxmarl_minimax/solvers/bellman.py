"""What Shapley's iteration and best responses share. All of it runs in a kernel's float64."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int

Values = Float[Array, "S"]

MAX_ITERATIONS = 100_000
_UNDISCOUNTED_HORIZON = 1000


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
    successor: Int[Array, "K *actions S"]

    @classmethod
    def of(cls, game: Game) -> "Backup":
        """The game's own, with actions `[A, B]`."""
        legal = game.row_legal[:, :, None, None] & game.col_legal[:, None, :, None]
        prob = jnp.where(legal, normalised(game.prob), 0)
        weight = jnp.where(game.terminal, 0, prob * game.discount)
        successor = jnp.where(weight > 0, game.successor, 0)
        reward = jnp.moveaxis((prob * game.reward).sum(-1), 0, -1)
        return cls(reward, weight.swapaxes(0, -1), successor.swapaxes(0, -1))

    def __call__(self, values: Values) -> Float[Array, "*actions S"]:
        following = values.at[self.successor].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return self.reward + (self.weight * following).sum(0)


class FixedPoint(NamedTuple):
    """Where an iteration stopped. `values` are NaN unless it converged."""

    values: Values
    residual: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


def iterate(
    improve: Callable[[Values], tuple[Values, Float[Array, ""]]],
    start: Values,
    backup: Backup,
    discount: Float[Array, ""],
    tolerance: ArrayLike,
    max_iterations: ArrayLike,
) -> FixedPoint:
    """Repeat `improve`, which gives the next values and the Bellman residual of those it was given.

    Below discount 1, no value is further from the truth than `residual / (1 - discount)`. That
    bound must fall below `tolerance` times the largest value or expected reward.
    """
    horizon = jnp.where(discount < 1, 1 / (1 - jnp.float64(discount)), _UNDISCOUNTED_HORIZON)
    largest_reward = jnp.abs(backup.reward).max()

    def step(point: FixedPoint) -> FixedPoint:
        values, residual = improve(point.values)
        scale = jnp.maximum(jnp.abs(point.values).max(), largest_reward)
        converged = jnp.isfinite(scale) & (residual * horizon <= tolerance * scale)
        return FixedPoint(values, residual, point.iterations + 1, converged)

    def unsettled(point: FixedPoint) -> Array:
        return ~point.converged & (point.iterations < max_iterations) & ~jnp.isnan(point.residual)

    first = FixedPoint(start, jnp.float64(jnp.inf), jnp.int32(0), jnp.bool(False))
    last = lax.while_loop(unsettled, step, first)
    return last._replace(values=jnp.where(last.converged, last.values, jnp.nan))


def default_tolerance(game: Game) -> float:
    return 1e-10 if game.reward.dtype == jnp.float64 else 1e-7


def normalised(prob: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Near discount 1, even float32's rounding of a probability would grow into a visible error."""
    wide = prob.astype(jnp.float64)
    return wide / wide.sum(-1, keepdims=True)
