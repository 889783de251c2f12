"""A tableau that is kept from one solve to the next, while payoffs change one at a time.

A change costs about one pivot, and few more bring the basis back to the optimum. Rounding builds
up, so each answer is checked against the payoffs themselves.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.kernels import Index
from jaxmarl_minimax.solvers.certificate import EXACT_GAP, Equilibrium, rounding_gap, value_bounds
from jaxmarl_minimax.solvers.tableau import Flag, Tableau, as_bits, as_float, greatest

Masks = tuple[Bool[Array, "m"], Bool[Array, "n"]] | None


class Tracker(NamedTuple):
    """`tableau` is of the payoffs times `scale`, plus a constant."""

    tableau: Tableau
    scale: Float[Array, ""]

    @classmethod
    def of(cls, payoff: Float[Array, "m n"], masks: Masks) -> "Tracker":
        """Before any pivot. Illegal actions get empty lines, which no pivot or change can fill."""
        spread = _spread(payoff)
        scale = jnp.where(spread > 0, 1 / spread, 0).astype(payoff.dtype)
        tableau = Tableau.of(_centred(payoff) * scale)
        if masks is not None:
            rows, cols = (jnp.pad(legal, (0, 1), constant_values=True) for legal in masks)
            cells = jnp.where(rows[:, None] & cols[None, :], tableau.cells, 0)
            tableau = tableau._replace(cells=cells)
        return cls(tableau, scale)

    def changed(self, i: Index, j: Index, old: Array, new: Array) -> "Tracker":
        change = (jnp.float64(new) - old) * self.scale
        return self._replace(tableau=self.tableau.changed(i, j, change))

    def solved(
        self, payoff: Float[Array, "m n"], origin: Float[ArrayLike, ""]
    ) -> tuple["Tracker", Equilibrium, Flag]:
        """At its optimum, with that solution of `payoff` and whether the duality gap proves it.

        The gap must be small beside the distance from `origin` of the payoffs that are played.
        """
        tableau, dtype = self.tableau.repaired(), payoff.dtype
        centred = jnp.float64(payoff) - origin
        row, col = tableau.strategies(dtype)
        lower, upper = value_bounds(centred, jnp.float64(row), jnp.float64(col))
        found = Equilibrium((jnp.asarray(origin) + (lower + upper) / 2).astype(dtype), row, col)
        played = ((row[:, None] * jnp.abs(payoff - origin)).sum(0) * col).sum()
        tolerance = 2 * rounding_gap(dtype) * jnp.float64(played)
        tolerance += EXACT_GAP * jnp.float64(played + jnp.abs(origin))
        proven = jnp.isfinite(played) & (jnp.abs(upper - lower) <= tolerance)
        return self._replace(tableau=tableau), found, proven

    def packed(self) -> "Packed":
        bits = as_bits(self.tableau.cells.ravel())
        return Packed(jnp.int32(bits >> 32), jnp.int32(bits), *self.tableau[1:], self.scale)


class Packed(NamedTuple):
    """A tracker in 32-bit types, which are all that may leave a kernel. Flat rows copy fastest."""

    high: Int[Array, "*S (m+1)*(n+1)"]
    low: Int[Array, "*S (m+1)*(n+1)"]
    basic: Int[Array, "*S m"]
    nonbasic: Int[Array, "*S n"]
    scale: Float[Array, "*S"]

    @classmethod
    def blank(cls, states: int, m: int, n: int) -> "Packed":
        """Trackers that are not in use, as a scale of 0 shows."""
        lengths = (m + 1) * (n + 1), (m + 1) * (n + 1), m, n
        return cls._make([*(jnp.zeros((states, x), jnp.int32) for x in lengths), jnp.zeros(states)])

    def unpacked(self) -> Tracker:
        bits = (jnp.int64(self.high) << 32) | (jnp.int64(self.low) & 0xFFFFFFFF)
        cells = as_float(bits).reshape(len(self.basic) + 1, -1)
        return Tracker(Tableau(cells, self.basic, self.nonbasic), self.scale)


def _centred(payoff: Float[Array, "m n"]) -> Float[Array, "m n"]:
    return jnp.float64(payoff) - payoff[0, 0]


def _spread(payoff: Float[Array, "m n"]) -> Float[Array, ""]:
    return greatest(jnp.abs(_centred(payoff)))
