"""The kernels that pass over one block of consecutive states."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.kernels import Index, kernel, read, write
from jaxmarl_minimax.solvers.bellman import Values
from jaxmarl_minimax.solvers.certificate import Scalar
from jaxmarl_minimax.solvers.gauss_seidel.rules import Rule, SweepSettings
from jaxmarl_minimax.solvers.gauss_seidel.stages import Moves, Stages, total_probability

_TINY = np.finfo(np.float64).tiny


class Span(NamedTuple):
    """A block's first state, and the one after its last.

    All blocks have arrays of one size, so the last one's begin with some states of the one before.
    """

    first: Index
    end: Index


class Report(NamedTuple):
    """What a sweep saw: the largest of five things, and then three sums over the start states.

    Attributes:
        residual: A value's change, or the error of its backup.
        excess: The same, as a multiple of what is allowed.
        highest: A value.
        negated_lowest: A value with its sign changed.
        stakes: See `Update`.
        start: The start's probability, value and stakes.
    """

    residual: Scalar
    excess: Scalar
    highest: Scalar
    negated_lowest: Scalar
    stakes: Scalar
    start: tuple[Scalar, Scalar, Scalar]

    @classmethod
    def empty(cls) -> "Report":
        least, zero = jnp.float64(-jnp.inf), jnp.float64(0)
        return cls(zero, zero, least, least, zero, (zero, zero, zero))

    @property
    def start_value(self) -> Scalar:
        return self.start[1] / self.start[0]

    @property
    def start_stakes(self) -> Scalar:
        return self.start[2] / self.start[0]


class Survey(NamedTuple):
    """What a block's legal moves are like.

    Attributes:
        faulty: Its first state that breaks the rules of `NumberedGame`, or else the game's count.
        returns: Whether any move leads to the same number or a lower one.
        nearest: The lowest number beyond the block that a move leads to, or else the game's count.
        initial: The chance that a game starts in the block.
    """

    faulty: Int[Array | np.ndarray, "*blocks"]
    returns: Bool[Array | np.ndarray, "*blocks"]
    nearest: Int[Array | np.ndarray, "*blocks"]
    initial: Float[Array | np.ndarray, "*blocks"]


def sweep(
    rule: Rule,
    block: tuple[Float[Array, "size"], PyTree],
    values: Values,
    stages: Stages,
    span: Span,
    orders: SweepSettings,
) -> tuple[tuple[Float[Array, "size"], PyTree], Report]:
    """Update the block's own values, and what `rule` keeps. Those of other blocks are `values`."""
    size = len(block[0])
    origin = span.end - size

    def visit(turn: Index, loop: tuple[PyTree, Report]) -> tuple[PyTree, Report]:
        (own, kept), report = loop
        number = jnp.where(orders.backwards, span.end - 1 - turn, span.first + turn)
        i = number - origin

        def value_of(numbers: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
            if size == stages.count:
                return _take(own, numbers)
            places = jnp.uint32(numbers - origin)
            return jnp.where(places < size, _take(own, places), _take(values, numbers))

        stage, old = stages.at(number), read(own, i)
        last = jax.tree.map(lambda table: read(table, i), kept)
        new = rule(stage.payoffs(value_of), stage.legal, old, last, orders)
        residual = jnp.maximum(jnp.abs(new.value - old), new.error)
        excess = residual / jnp.maximum(orders.allowed(new.stakes), _TINY)
        initial = jnp.float64(stage.initial)
        start = initial, initial * new.value, initial * new.stakes
        seen = Report(residual, excess, new.value, -new.value, new.stakes, start)
        written = jax.tree.map(lambda x, y: write(x, y, i), (own, kept), (new.value, new.kept))
        return written, merged(report, seen)

    return lax.fori_loop(jnp.int32(0), span.end - span.first, visit, (block, Report.empty()))


def merged(one: Report, other: Report) -> Report:
    largest = map(jnp.maximum, one[:-1], other[:-1])
    return Report._make([*largest, jax.tree.map(jnp.add, one.start, other.start)])


@functools.cache
def sweep_kernel(rule: Rule) -> Callable[..., PyTree]:
    """From what is kept, and the rest of `sweep`'s arguments. It takes over the first's memory."""
    run = kernel(functools.partial(sweep, rule))

    def call(
        kept: PyTree, values: Values, stages: Stages, span: Span, orders: SweepSettings
    ) -> PyTree:
        own = lax.dynamic_slice_in_dim(values, span.first, len(kept[0]))
        return run((own, kept), values, stages, span, orders)

    return jax.jit(call, donate_argnums=0)


@kernel
def survey(stages: Stages, span: Span) -> Survey:
    none = jnp.int32(stages.count)

    def inspect(parts: list[Moves]) -> tuple[Array, Array, Array]:
        """Whether each joint action is sound, and the lowest numbers that it leads to."""
        sound = jnp.abs(total_probability(parts) - 1) <= checks.SUM_TOLERANCE
        lowest = nearest = jnp.full(sound.shape, none)
        for prob, reward, successor, terminal in parts:
            goes_on = (prob > 0) & ~terminal
            listed = ~goes_on | ((successor >= 0) & (successor < none))
            sound &= ((prob == 0) | ((prob > 0) & jnp.isfinite(reward) & listed)).all(0)
            following = jnp.where(goes_on, jnp.int32(successor), none)
            lowest = jnp.minimum(lowest, following.min(0))
            nearest = jnp.minimum(nearest, jnp.where(following < span.end, none, following).min(0))
        return sound, lowest, nearest

    def visit(number: Index, seen: Survey) -> Survey:
        stage = stages.at(number)
        sound, lowest, nearest = stage.where_legal(inspect, (True, none, none))
        playable = stage.legal[0].any() & stage.legal[1].any()
        well_formed = playable & sound.all() & (stage.initial >= 0) & (stage.number == number)
        return Survey(
            jnp.minimum(seen.faulty, jnp.where(well_formed, none, number)),
            seen.returns | (lowest.min() <= number),
            jnp.minimum(seen.nearest, nearest.min()),
            seen.initial + stage.initial,
        )

    nothing = Survey(none, jnp.bool(False), none, jnp.float64(0))
    return lax.fori_loop(span.first, span.end, visit, nothing)


def _take(values: Float[Array, "n"], places: Int[Array, "*shape"] | Array) -> Array:
    return values.at[jnp.uint32(places)].get(mode="clip", wrap_negative_indices=False)
