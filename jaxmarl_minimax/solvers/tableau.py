"""The simplex method's table, in a kernel's float64. Nothing here checks its own answer.

With payoffs A shifted to be positive, the column player's problem is the linear programme

    maximise sum(y)  subject to  A y <= 1,  y >= 0.

It is feasible at y = 0, so it needs no first phase. Its optimum is 1 / value, and the row player's
strategy is its dual.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.kernels import Index, indices, read, write

Flag = Bool[Array, ""]

_SHIFT = 2
_LEAST_GAIN = 1e-13
_LEAST_PIVOT = 1e-9
_LEAST_WEIGHT = 1e-14  # anything less is rounding, on an action that is not played
_STEEPEST_EDGE_ABOVE = 144  # payoffs; in smaller games it saves too few pivots to pay for itself


class Tableau(NamedTuple):
    """A condensed tableau. Variables below m are the rows' slacks; m + j is column j's weight."""

    cells: Float[Array, "m+1 n+1"]
    basic: Int[Array, "m"]
    nonbasic: Int[Array, "n"]

    @classmethod
    def of(cls, unit: Float[Array, "m n"]) -> "Tableau":
        """The vertex y = 0, for payoffs above -2."""
        m, n = unit.shape
        constraints = jnp.pad(unit + _SHIFT, ((0, 0), (0, 1)), constant_values=1)
        objective = jnp.pad(jnp.full(n, -1.0), (0, 1))
        return cls(jnp.concatenate([constraints, objective[None]]), indices(m), m + indices(n))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.basic), len(self.nonbasic)

    @property
    def levels(self) -> Float[Array, "m"]:
        """The basic variables' values. None is negative at a feasible vertex."""
        return self.cells[:-1, len(self.nonbasic)]

    @property
    def costs(self) -> Float[Array, "n"]:
        """What raising each nonbasic variable would lose. None is negative at the optimum."""
        return self.cells[len(self.basic), :-1]

    @property
    def value(self) -> Float[Array, ""]:
        return 1 / self.cells[self.shape] - _SHIFT

    def strategies(self, dtype: DTypeLike) -> tuple[Float[Array, "m"], Float[Array, "n"]]:
        m, n = self.shape
        row = _strategy(self.nonbasic, self.costs, m, dtype)
        col = _strategy(self.basic - m, self.levels, n, dtype)
        # The rounded probabilities are what is checked; a GPU would skip the rounding if it could.
        return lax.optimization_barrier((row, col))

    def optimised(self, first: Index) -> "Tableau":
        """The optimum, from a feasible vertex, by bringing in column `first` and then the best."""
        return self._walk((first, jnp.bool(True)), Tableau._best_column, Tableau._primal_pivot)

    def changed(self, i: Index, j: Index, change: Float[Array, ""]) -> "Tableau":
        """The same basis, once payoff (i, j) has grown by `change` (Sherman and Morrison 1950)."""
        slack, weight = i, len(self.basic) + j
        t, s = _find(self.nonbasic, slack), _find(self.basic, weight)
        column = jnp.where(t >= 0, self._column(t), jnp.pad(self.basic == slack, (0, 1)))
        row = jnp.where(s >= 0, -read(self.cells, s), jnp.pad(self.nonbasic == weight, (0, 1)))
        feedback = jnp.where((s >= 0) & (t >= 0), read(self.cells, s, t), 0)
        row *= change / (1 + feedback * change)
        return self._replace(cells=self.cells + column[:, None] * row[None, :])

    def repaired(self) -> "Tableau":
        """The optimum, from a basis near it: by dual pivots until it is feasible, then primal."""

        def fault(tableau: Tableau) -> tuple[tuple[Index, Index, Flag], Flag]:
            (leaving, infeasible), (entering, improvable) = (
                _best(jnp.where(x < -_LEAST_GAIN, -x, 0)) for x in (tableau.levels, tableau.costs)
            )
            return (leaving, entering, infeasible), infeasible | improvable

        def pivot(tableau: Tableau, move: tuple[Index, Index, Flag]) -> tuple[Index, Index]:
            leaving, entering, infeasible = move
            return lax.cond(
                infeasible,
                lambda: tableau._dual_pivot(leaving),
                lambda: tableau._primal_pivot(entering),
            )

        return self._walk(fault(self), fault, pivot)

    def _walk[Move](
        self,
        first: tuple[Move, Flag],
        survey: Callable[["Tableau"], tuple[Move, Flag]],
        pivot: Callable[["Tableau", Move], tuple[Index, Index]],
    ) -> "Tableau":
        """Take the `pivot` of each move that `survey` finds worth making."""

        def step(loop: tuple[Tableau, Move, Flag, Index]) -> tuple[Tableau, Move, Flag, Index]:
            tableau, move, _, pivots = loop
            tableau = tableau._exchanged(*pivot(tableau, move))
            return tableau, *survey(tableau), pivots + 1

        start, limit = (self, *first, jnp.int32(0)), 20 * sum(self.shape)
        return lax.while_loop(lambda loop: loop[2] & (loop[3] < limit), step, start)[0]

    def _best_column(self) -> tuple[Index, Flag]:
        score = gain = -self.costs
        if len(self.basic) * len(self.nonbasic) > _STEEPEST_EDGE_ABOVE:
            score = gain * gain / (1 + jnp.square(self.cells[:-1, :-1]).sum(0))
        return _best(jnp.where(gain > _LEAST_GAIN, score, 0))

    def _primal_pivot(self, entering: Index) -> tuple[Index, Index]:
        return _ratio_test(self._column(entering)[:-1], self.levels), entering

    def _dual_pivot(self, leaving: Index) -> tuple[Index, Index]:
        return leaving, _ratio_test(-read(self.cells, leaving)[:-1], self.costs)

    def _exchanged(self, leaving: Index, entering: Index) -> "Tableau":
        m, n = self.shape
        # Shifting the pivot by one in each factor makes the whole exchange a rank-one update.
        column = self._column(entering)
        row = (read(self.cells, leaving) + (indices(n + 1) == entering)) * read(1 / column, leaving)
        column = jnp.where(indices(m + 1) == leaving, column - 1, column)
        return Tableau(
            cells=self.cells - column[:, None] * row[None, :],
            basic=write(self.basic, read(self.nonbasic, entering), leaving),
            nonbasic=write(self.nonbasic, read(self.basic, leaving), entering),
        )

    def _column(self, index: Index) -> Float[Array, "rows"]:
        return read(self.cells.T, index)


def greatest(x: Float[Array, "*shape"], axis: int | None = None) -> Float[Array, "..."]:
    """The maximum of numbers that are not negative."""
    return as_float(as_bits(x).max(axis))


def as_bits(x: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Positive floats sort as their bits do, NaN last, and integers compare much faster."""
    return lax.bitcast_convert_type(x, jnp.int64)


def as_float(bits: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    return lax.bitcast_convert_type(bits, jnp.float64)


def _best(scores: Float[Array, "n"]) -> tuple[Index, Flag]:
    """Where the largest score is, and whether it is positive. Its index rides in the low bits."""
    mask = (1 << (len(scores) - 1).bit_length()) - 1
    best = ((as_bits(scores) & ~mask) | jnp.arange(len(scores), dtype=jnp.int64)).max()
    return (best & mask).astype(jnp.int32), best > mask


def _ratio_test(rates: Float[Array, "n"], slack: Float[Array, "n"]) -> Index:
    """Which slack runs out first. The tiny term gives a tie at zero to the largest rate."""
    pressure = rates * (1 / (jnp.abs(slack) + 1e-15))
    return _best(jnp.where(rates > _LEAST_PIVOT, pressure, 0))[0]


def _strategy(
    actions: Int[Array, "k"], weights: Float[Array, "k"], count: int, dtype: DTypeLike
) -> Float[Array, "count"]:
    """The probabilities of `count` actions, from among other variables. NaN if none is played."""
    weights = jnp.where((actions >= 0) & (actions < count) & (weights > _LEAST_WEIGHT), weights, 0)
    total = weights.sum()
    prob = (weights * (1 / total)).astype(dtype)
    placed = jnp.where(actions[:, None] == indices(count)[None], prob[:, None], 0).sum(0)
    return jnp.where(total > 0, placed, jnp.nan)  # zeros would have no gap, and pass for a proof


def _find(variables: Int[Array, "n"], wanted: Index) -> Index:
    """Its position, or -1."""
    return jnp.where(variables == wanted, indices(len(variables)), -1).max()
