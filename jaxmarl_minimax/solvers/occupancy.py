"""A pair of policies' payoff from the start, by pushing probability forward along their play.

Trained policies mix few actions and reach few states, so this reads a small part of the tables
that a backup would. It is a scalar loop, and so suits only a CPU.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.kernels import Index, array_kernel, read, write
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Backup, Game

# The work after which play is better left to backups: fewer where most actions are mixed in.
_BACKUPS_WORTH, _BACKUPS_WORTH_IF_DENSE = 12, 1


class Flow(NamedTuple):
    """Discounted probability that has yet to move, what the rest has paid, and the work done."""

    mass: Float[Array, "S"]
    paid: Float[Array, ""]
    stakes: Float[Array, ""]  # the same, without signs
    work: Int[Array, ""]


@array_kernel
def pushed_payoff(
    game: Game,
    backup: Backup,
    row: Float[Array, "S A"],
    col: Float[Array, "S B"],
    lower: Float[Array, "S"],
    upper: Float[Array, "S"],
    tolerance: float | Float[Array, ""],
) -> Float[Array, ""]:
    """The payoff, given bounds on each state's; or NaN, if that would take too long.

    Mass that has yet to move is valued halfway between the bounds, which bounds the error.
    """
    row, col, states = bellman.normalised(row), bellman.normalised(col), len(row)
    middle, doubt = jnp.float64(lower) / 2 + upper / 2, jnp.abs(jnp.float64(upper) - lower) / 2

    # The smaller bound, since one side's huge penalty says nothing of the pair's play.
    at_stake = bellman.start_value(game, jnp.float64(jnp.minimum(jnp.abs(lower), jnp.abs(upper))))

    dense = (row > 0).mean() * (col > 0).mean() > 0.5
    budget = jnp.where(dense, _BACKUPS_WORTH_IF_DENSE, _BACKUPS_WORTH) * jnp.int64(
        backup.weight.size
    )

    def remaining(flow: Flow, values: Float[Array, "S"]) -> Float[Array, ""]:
        return jnp.where(flow.mass > 0, flow.mass * values, 0).sum()

    def allowed(flow: Flow) -> Float[Array, ""]:
        return tolerance * jnp.maximum(flow.stakes + remaining(flow, jnp.abs(middle)), at_stake)

    def unsettled(flow: Flow) -> Bool[Array, ""]:
        affordable = flow.work < budget
        return affordable & (remaining(flow, doubt) > allowed(flow))

    def sweep(flow: Flow) -> Flow:
        least = allowed(flow) / (2 * states)

        def visit(state: Index, flow: Flow) -> Flow:
            matters = read(flow.mass, state) * read(doubt, state) > least
            return lax.cond(matters, lambda: _emptied(flow, backup, row, col, state), lambda: flow)

        flow = lax.fori_loop(jnp.int32(0), jnp.int32(states), visit, flow)
        return flow._replace(work=flow.work + states)

    start = Flow(bellman.normalised(game.initial), jnp.float64(0), jnp.float64(0), jnp.int64(0))
    flow = lax.while_loop(unsettled, sweep, start)
    payoff, settled = flow.paid + remaining(flow, middle), remaining(flow, doubt) <= allowed(flow)
    return jnp.where(settled & jnp.isfinite(payoff), payoff, jnp.nan).astype(game.reward.dtype)


def _emptied(
    flow: Flow, backup: Backup, row: Float[Array, "S A"], col: Float[Array, "S B"], state: Index
) -> Flow:
    """Move a state's mass on. What comes straight back is a geometric series, moved at once."""
    mass = read(flow.mass, state)

    def spread(flow: Flow, mass: Float[Array, ""]) -> Flow:
        def each_row(a: Index, flow: Flow) -> Flow:
            def each_col(b: Index, flow: Flow) -> Flow:
                share = mass * read(row, state, a) * read(col, state, b)
                return lax.cond(
                    share > 0, lambda: _played(flow, backup, share, a, b, state), lambda: flow
                )

            def mixed_in() -> Flow:
                return lax.fori_loop(jnp.int32(0), jnp.int32(col.shape[1]), each_col, flow)

            return lax.cond(read(row, state, a) > 0, mixed_in, lambda: flow)

        return lax.fori_loop(jnp.int32(0), jnp.int32(row.shape[1]), each_row, flow)

    def without_own(flow: Flow) -> Flow:
        return flow._replace(mass=write(flow.mass, jnp.float64(0), state))

    flow = spread(without_own(flow), mass)
    back = read(flow.mass, state)
    return lax.cond(
        back > 0, lambda: without_own(spread(flow, back / (1 - back / mass))), lambda: flow
    )


def _played(flow: Flow, backup: Backup, share: Float[Array, ""], *joint: Index) -> Flow:
    def arrive(outcome: Index, mass: Float[Array, "S"]) -> Float[Array, "S"]:
        successor = read(backup.successor, outcome, *joint).astype(jnp.int32)
        arriving = share * read(backup.weight, outcome, *joint)
        return write(mass, read(mass, successor) + arriving, successor)

    outcomes, paid = len(backup.weight), share * read(backup.reward, *joint)
    mass = lax.fori_loop(jnp.int32(0), jnp.int32(outcomes), arrive, flow.mass)
    return Flow(mass, flow.paid + paid, flow.stakes + jnp.abs(paid), flow.work + outcomes)
