"""Work that a tabular player does now and then, outside the kernel of its steps."""

from typing import Protocol, runtime_checkable

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int, PyTree

from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.learners.tabular.player import Player, Seat


@runtime_checkable
class Planner(Protocol):
    """A player that revises whole tables at even intervals, and after a run's last step."""

    @property
    def plans(self) -> int:
        """How many times it does so in a run, at most. It is static."""

    def plan(self, tables: PyTree, seat: Seat, clock: Clock) -> PyTree:
        """Its tables, revised after `clock.step` steps."""


def steps_to_plan(planner: Planner, clock: Clock) -> Int[Array, ""]:
    """How many more steps it takes before it next plans: at least one, until the run ends."""
    interval = (clock.steps - 1) // planner.plans + 1
    return jnp.minimum(interval - clock.step % interval, clock.steps - clock.step)


def plan_if_due(player: Player, tables: PyTree, seat: Seat, clock: Clock) -> PyTree:
    """Any player's tables, once the step at `clock` has been taken."""
    if not isinstance(player, Planner):
        return tables
    later = clock._replace(step=clock.step + 1)
    due = steps_to_plan(player, clock) == 1
    return lax.cond(due, lambda: player.plan(tables, seat, later), lambda: tables)
