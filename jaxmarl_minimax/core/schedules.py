"""Rates that change during a run. Each is computed afresh from integer counts, so none drifts."""

import dataclasses
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import Number, frozen


class Clock(NamedTuple):
    """The steps taken so far, and the length of the whole run."""

    step: Int[Array, ""] | np.int32
    steps: Int[Array, ""] | np.int32

    @property
    def progress(self) -> Float[Array, ""]:
        return jnp.float32(self.step) / jnp.float32(self.steps)


@runtime_checkable
class Schedule(Protocol):
    """A pytree that gives a rate from the time, and from the earlier visits to what it governs."""

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]: ...


@frozen
class Linear:
    """A straight line from `start` to `end` over the run."""

    start: Number
    end: Number

    def __post_init__(self) -> None:
        checks.check_number(f"{type(self).__name__}'s start", self.start, 0, 1)
        checks.check_number(f"{type(self).__name__}'s end", self.end, 0, 1)

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
        return self.start + (self.end - self.start) * clock.progress


@frozen
class Directed(Linear):
    """`Linear` exploration that seeks out what has rarely been tried. Only `MinimaxQ` takes it.

    Each action has a novelty: the expected discounted sum of 1 / visits over the joint actions
    that follow it, as in count-based exploration (Strehl and Littman 2008). An exploring step
    favours the most novel. The sides take turns at exploring more and less, about the same mean.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.MinimaxQ(exploration=Directed(0.8, 0.2)).exploration.end
        0.2
    """


@frozen
class Ramp:
    """A straight line from `start` to `end` over the first `share` of the run, and then level."""

    start: Number
    end: Number
    share: Number

    def __post_init__(self) -> None:
        checks.check_number("Ramp's start", self.start, 0, 1)
        checks.check_number("Ramp's end", self.end, 0, 1)
        checks.check_number("Ramp's share", self.share, 0, 1, above=True)

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
        return self.start + (self.end - self.start) * jnp.minimum(clock.progress / self.share, 1)


@frozen
class Geometric:
    """From `start` to `end` over the run, by the same factor at every step."""

    start: Number
    end: Number

    def __post_init__(self) -> None:
        checks.check_number("Geometric's start", self.start, 0, 1, above=True)
        checks.check_number("Geometric's end", self.end, 0, 1, above=True)

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
        return self.start * jnp.exp(jnp.log(self.end / self.start) * clock.progress)


@frozen
class ByVisits:
    """`scale / (scale + earlier visits)`: 1 at first. A scale of 1 makes a step size a plain mean.

    A step size counts visits to the joint action being updated, and exploration those to the state.
    """

    scale: Number

    def __post_init__(self) -> None:
        checks.check_number("ByVisits' scale", self.scale, 0, above=True)

    @classmethod
    def suited_to(cls, discount: Float[Array, ""]) -> "ByVisits":
        """A step size whose scale is half the horizon, and 5 where there is no discount.

        Values forget their start as visits ** -(scale * (1 - discount)). Half the horizon is the
        least scale at which that keeps pace with the noise, which falls as visits ** -0.5.
        """
        return cls(jnp.where(discount < 1, jnp.maximum(0.5 / (1 - discount), 1), 5))

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
        return self.scale / (self.scale + visits.astype(jnp.float32))


Rate = Number | Schedule
SCHEDULES: dict[str, type[Linear | Ramp | Geometric | ByVisits]] = {
    "linear": Linear,
    "directed": Directed,
    "ramp": Ramp,
    "geometric": Geometric,
    "by-visits": ByVisits,
}


def rate_at(rate: Rate, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
    """A schedule's value now. A plain number is a constant."""
    return jnp.asarray(rate(clock, visits) if callable(rate) else rate)


def check_rate(name: str, rate: Rate, *, above_zero: bool = False, directed: bool = False) -> None:
    if isinstance(rate, Directed) and not directed:
        raise ValueError(f"{name} cannot be Directed, which is for MinimaxQ's exploration")
    if not callable(rate):
        checks.check_number(name, rate, 0, 1, above=above_zero)
    elif not dataclasses.is_dataclass(rate) or jax.tree_util.all_leaves([rate]):
        raise ValueError(
            f"{name} must be a number or a schedule, such as Linear(1, 0.1). A schedule of your own"
            " is a dataclass, registered as a pytree, that is called with (clock, visits)"
        )
