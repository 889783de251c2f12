"""Reduced rank extrapolation (Eddy 1979), which sums the slowest modes of an iteration at once."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxmarl_minimax.kernels import array_kernel, indices, write
from jaxmarl_minimax.solvers.bellman import Values
from jaxmarl_minimax.solvers.certificate import Scalar

_SWEEPS = 4  # between iterates. It is even, since the sweeps alternate in direction
_ORDER = 4  # changes that are combined
_LEAST_GAIN = 4  # by which the combination must promise to cut the squared change
_MOST_SETBACKS = 16  # after which the iteration is left alone, and so is sure to converge
_RIDGE = 1e-13


class History(NamedTuple):
    """The iterates of this round, and how the earlier rounds went.

    Attributes:
        least: The smallest change that any round has ended with.
        setbacks: How many extrapolations have led to no smaller one.
        extrapolated: 1 if this round began with one, and otherwise 0.
    """

    iterates: Float[Array, "iterates S"]
    noted: Int[Array, ""]
    least: Scalar
    setbacks: Int[Array, ""]
    extrapolated: Int[Array, ""]


@array_kernel
def blank_history(like: Values) -> History:
    iterates, zero = jnp.zeros((_ORDER + 1, len(like)), jnp.float64), jnp.int32(0)
    return History(iterates, zero, jnp.float64(jnp.inf), zero, zero)


@jax.jit(donate_argnums=(0, 1))
@array_kernel
def advanced(history: History, values: Values, sweeps: Int[Array, ""]) -> tuple[History, Values]:
    """Note the values after that many sweeps, and give those to go on from."""

    def note(history: History, values: Values) -> tuple[History, Values]:
        iterates = write(history.iterates, values, history.noted)
        history = history._replace(iterates=iterates, noted=history.noted + 1)
        return lax.cond(history.noted > _ORDER, _extrapolated, lambda *same: same, history, values)

    return lax.cond(sweeps % _SWEEPS == 0, note, lambda *same: same, history, values)


def _extrapolated(history: History, values: Values) -> tuple[History, Values]:
    iterates, size = history.iterates, jnp.abs(values - history.iterates[-2]).max()

    def product(i: int, j: int) -> Scalar:
        one, other = ((iterates[k + 1] - iterates[k]) * (1 / size) for k in (i, j))
        return (one * other).sum()

    order = range(_ORDER)
    products = {x: product(*x) for x in itertools.combinations_with_replacement(order, 2)}
    gram = jnp.array([[products[min(i, j), max(i, j)] for j in order] for i in order])
    weights = _shortest_combination(gram)
    setbacks = history.setbacks + history.extrapolated * ~(size < history.least)
    promising = _LEAST_GAIN * (weights[:, None] * gram * weights[None]).sum() < gram[-1, -1]
    taken = promising & (setbacks < _MOST_SETBACKS)
    step = sum(weights[i] * (iterates[i + 1] - values) for i in order[:-1])
    values, least = jnp.where(taken, values + step, values), jnp.minimum(size, history.least)
    return History(
        write(iterates, values, 0), jnp.int32(1), least, setbacks, jnp.int32(taken)
    ), values


def _shortest_combination(gram: Float[Array, "n n"]) -> Float[Array, "n"]:
    """The weights that sum to 1 and give the shortest vector, by Gauss-Jordan elimination."""
    rows = indices(len(gram))
    ridged = jnp.where(rows[:, None] == rows[None], (1 + _RIDGE) * gram, gram)
    system = jnp.column_stack([ridged, jnp.ones(len(gram))])
    for k in range(len(gram)):
        pivot = (system[k] / system[k, k])[None]
        system = jnp.where((rows == k)[:, None], pivot, system - system[:, k, None] * pivot)
    return system[:, -1] / system[:, -1].sum()
