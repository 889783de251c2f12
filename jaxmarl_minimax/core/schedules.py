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
    """How far a run has got. Learners and schedules are given one at each step.

    Attributes:
        step: The steps taken so far.
        steps: The length of the whole run.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.Clock(step=250, steps=1000).progress.item()
        0.25
    """

    step: Int[Array, ""] | np.int32 | int
    steps: Int[Array, ""] | np.int32 | int

    @property
    def progress(self) -> Float[Array, ""]:
        """`step / steps`, from 0 to 1."""
        return jnp.float32(self.step) / jnp.float32(self.steps)


@runtime_checkable
class Schedule(Protocol):
    """A pytree that gives a rate from the time, and from the earlier visits to what it governs."""

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]: ...


@frozen
class Linear:
    """A schedule that goes in a straight line over the run.

    It stretches over the run's `steps`, so a short run is not the start of a long one:

        rate = start + (end - start) * step / steps

    Attributes:
        start: The rate at the first step, from 0 to 1.
        end: The rate at the end.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> halfway, visits = jm.Clock(step=500, steps=1000), jnp.int32(0)
        >>> jm.Linear(1.0, 0.5)(halfway, visits).item()
        0.75
    """

    start: Number
    end: Number

    def __post_init__(self) -> None:
        checks.check_number(f"{type(self).__name__}'s start", self.start, 0, 1)
        checks.check_number(f"{type(self).__name__}'s end", self.end, 0, 1)

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
        return self.start + (self.end - self.start) * clock.progress


@frozen
class Directed(Linear):
    """A `Linear` schedule of count-based exploration. Only `MinimaxQ` takes it.

    An exploring step favours the action with the most novelty, which is learnt beside Q:

        novelty(s, a) = expected sum over t of  discount^t / visits(s[t], a[t], b[t])

    The two sides take turns at exploring more and less than the schedule says.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> learner = jm.MinimaxQ(exploration=jm.Directed(0.8, 0.2))

    References:
        Strehl and Littman, "An analysis of model-based interval estimation for Markov decision
        processes", 2008.
    """


@frozen
class Ramp:
    """A schedule that goes in a straight line over the first part of the run, and is then level.

    With progress = step / steps:

        rate = start + (end - start) * min(progress / share, 1)

    Attributes:
        start: The rate at the first step, from 0 to 1.
        end: The rate once the ramp is over.
        share: The share of the run that the ramp takes.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> halfway, visits = jm.Clock(step=500, steps=1000), jnp.int32(0)
        >>> jm.Ramp(1.0, 0.25, share=0.1)(halfway, visits).item()
        0.25
    """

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
    """A schedule of exponential decay, by the same factor at every step.

    With progress = step / steps:

        rate = start * (end / start) ** progress

    Attributes:
        start: The rate at the first step, in (0, 1].
        end: The rate at the end.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> halfway, visits = jm.Clock(step=500, steps=1000), jnp.int32(0)
        >>> round(jm.Geometric(1.0, 0.01)(halfway, visits).item(), 4)
        0.1
    """

    start: Number
    end: Number

    def __post_init__(self) -> None:
        checks.check_number("Geometric's start", self.start, 0, 1, above=True)
        checks.check_number("Geometric's end", self.end, 0, 1, above=True)

    def __call__(self, clock: Clock, visits: Int[Array, ""]) -> Float[Array, ""]:
        return self.start * jnp.exp(jnp.log(self.end / self.start) * clock.progress)


@frozen
class ByVisits:
    """A schedule that falls with visit counts, and does not depend on the run's length.

    A step size counts the visits to the joint action that is updated, and exploration those to the
    state. A network has no counts, and takes the run's steps instead.

        rate = scale / (scale + earlier visits)

    Attributes:
        scale: The visits after which the rate has halved. With 1, a step size gives a plain mean.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> jm.ByVisits(1.0)(jm.Clock(step=500, steps=1000), visits=jnp.int32(3)).item()
        0.25
    """

    scale: Number

    def __post_init__(self) -> None:
        checks.check_number("ByVisits' scale", self.scale, 0, above=True)

    @classmethod
    def suited_to(cls, discount: Float[Array, ""]) -> "ByVisits":
        """A step size whose scale is half the horizon, and 5 where there is no discount.

        Values forget their start as `visits ** -(scale * (1 - discount))`. Half the horizon is the
        least scale at which that keeps pace with the noise, which falls as `visits ** -0.5`.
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
