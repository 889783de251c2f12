"""What tabular learners share: their settings, their exploration, and the step toward a target."""

from typing import Protocol, runtime_checkable

import chex
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import (
    ByVisits,
    Clock,
    Linear,
    Number,
    Rate,
    check_rate,
    rate_at,
)
from jaxmarl_minimax.kernels import random, read
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, is_built_in, uniform


@runtime_checkable
class CommonTables(Protocol):
    """What the tables of every `TabularLearner` hold. Q may tell the other's actions apart."""

    @property
    def q(self) -> Float[Array, "S *actions"]: ...
    @property
    def visits(self) -> Int[Array, "S *actions"]: ...
    @property
    def values(self) -> Float[Array, "S"]: ...
    @property
    def policy(self) -> Float[Array, "S A"]: ...


@frozen
class TabularLearner:
    """A learner whose tables hold at least `q`, `visits`, `values` and `policy`.

    Attributes:
        step_size: The learning rate: a number in (0, 1], or a schedule. None is `ByVisits` with a
            scale of 0.5 / (1 - discount), at least 1, and 5 at discount 1.
        exploration: The probability of a uniform legal action instead of one from the policy: a
            number or a schedule.
        initial_value: What Q and V start at.
        initial_noise: Q starts higher by up to this much, uniformly at random.
    """

    step_size: Rate | None = None
    exploration: Rate = Linear(0.5, 0.2)
    initial_value: Number | None = 0.0
    initial_noise: Number = 0.0

    _adaptive = False  # whether it takes `Directed` exploration, and None for `initial_value`

    def __post_init__(self) -> None:
        if self.step_size is not None:
            check_rate("step_size", self.step_size, above_zero=True)
        check_rate("exploration", self.exploration, directed=self._adaptive)
        if not (self._adaptive and self.initial_value is None):
            checks.check_number("initial_value", self.initial_value)
        checks.check_number("initial_noise", self.initial_noise, 0)

    def behaviour(
        self, tables: CommonTables, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        """The policy, mixed with uniform exploration."""
        visits = read(tables.visits, state).sum(dtype=jnp.int32)
        exploration = rate_at(self.exploration, clock, visits)
        return (1 - exploration) * read(tables.policy, state) + exploration * seat.uniform(state)

    def policy(self, tables: CommonTables, seat: Seat) -> Float[Array, "S A"]:
        """The policy that is scored, with no exploration."""
        return tables.policy

    def values(self, tables: CommonTables) -> Float[Array, "S"]:
        """V, for each state."""
        return tables.values

    def is_scale_free(self) -> bool | Bool[Array, ""]:
        """Whether rewards times a power of two would give the same policies."""
        return is_built_in(self) and (self._start == 0) & (self.initial_noise == 0)

    def rescaled(self, tables: PyTree, factor: Float[Array, ""]) -> PyTree:
        """The tables, had the rewards been `factor` times as large."""
        if not is_built_in(self):
            return tables
        return tables._replace(q=tables.q * factor, values=tables.values * factor)

    @property
    def _start(self) -> Number:
        return 0.0 if self.initial_value is None else self.initial_value

    def _first_tables(self, key: Key[Array, ""], seat: Seat, *, joint: bool) -> list[Array]:
        """`q`, `visits`, `values` and `policy`. With `joint`, Q tells the other's actions apart."""
        shape = seat.legal.shape + (seat.other_legal.shape[1:] if joint else ())
        noise = lax.cond(
            self.initial_noise > 0,
            lambda: self.initial_noise * random.uniform(key, shape),
            lambda: jnp.zeros(shape),
        )
        values = jnp.full(shape[0], self._start, float)
        return [
            self._start + noise,
            jnp.zeros(shape, jnp.int32),
            values,
            uniform(seat.legal),
        ]

    def _step_toward_target(
        self, tables: CommonTables, seat: Seat, transition: Transition, clock: Clock
    ) -> tuple[Float[Array, ""], Int[Array, ""]]:
        """The new Q value and visit count of the entry that was played."""
        chex.assert_equal_shape([tables.q, tables.visits])  # an extra axis would broadcast
        state, action, other_action, reward, discount, successor = transition
        entry = (state, action, other_action)[: tables.q.ndim]
        old, visits = read(tables.q, *entry), read(tables.visits, *entry)
        target = reward + discount * read(tables.values, successor)
        step_size = ByVisits.suited_to(seat.discount) if self.step_size is None else self.step_size
        return stepped(old, target, rate_at(step_size, clock, visits), visits), visits + 1


def stepped(
    old: Array, target: Array, step_size: Array, visits: Int[Array, ""]
) -> Float[Array, ""]:
    """`old + step_size * (target - old)`, rounded stochastically so that it is right on average.

    Late in a run, changes fall below float32's spacing, and plain rounding would halt learning.
    """
    change = step_size * (target - old)
    power_of_two = lax.bitcast_convert_type(jnp.float32(old), jnp.int32) & 0x7F800000
    spacing = lax.bitcast_convert_type(power_of_two, jnp.float32) * jnp.finfo(old.dtype).eps
    # Multiples of the golden ratio fill the 23 bits of a float from 1 to 2 evenly.
    fraction = (visits * jnp.int32(0x61C88647) >> 9) & 0x007FFFFF
    offset = lax.bitcast_convert_type(fraction | 0x3F800000, jnp.float32) - 1.5
    small = (change != 0) & (jnp.abs(change) < 1024 * spacing)
    return old + jnp.where(small, change + offset * spacing, change)
