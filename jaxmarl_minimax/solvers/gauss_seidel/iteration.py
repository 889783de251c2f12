"""Sweeping until the values settle: for a best response, and for an equilibrium with its proof.

Each step between two sweeps is a kernel, which compiles much sooner than XLA's own code would.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Flag, Values
from jaxmarl_minimax.solvers.certificate import (
    GameSolution,
    Scalar,
    Side,
    allowed_gap,
    allowed_share,
)
from jaxmarl_minimax.solvers.gauss_seidel import extrapolation, rules
from jaxmarl_minimax.solvers.gauss_seidel.block import Report
from jaxmarl_minimax.solvers.gauss_seidel.extrapolation import History
from jaxmarl_minimax.solvers.gauss_seidel.rules import Reply, Rule, SweepSettings
from jaxmarl_minimax.solvers.gauss_seidel.sweepers import Kept, Sweeper
from jaxmarl_minimax.solvers.mdp import Response, Search

_LOOSENESS = 0.1  # of the last sweep's largest change
_WIDEST_GUESS = 64  # at a bound, in tolerances


class _Status(NamedTuple):
    """What the last sweep saw, and the next one's orders."""

    report: Report
    orders: SweepSettings
    acyclic: Bool[Array, ""]
    limit: Int[Array, ""]
    sweeps: Int[Array, ""]
    converged: Bool[Array, ""]
    goes_on: Bool[Array, ""]


class _Estimate(NamedTuple):
    values: Values
    status: _Status


def respond_to_row(sweeper: Sweeper, search: Search, policy: Float[Array, "S A"]) -> Response:
    return _respond(sweeper, search, policy, "row")


def respond_to_col(sweeper: Sweeper, search: Search, policy: Float[Array, "S B"]) -> Response:
    return _respond(sweeper, search, policy, "col")


def _respond(
    sweeper: Sweeper, search: Search, policy: Float[Array, "S _"], player: Side
) -> Response:
    discount = sweeper.stages.discount
    start = _beginning(discount, sweeper.acyclic, search)
    kept = sweeper.split(policy), sweeper.zeros((), np.int32)
    sweeper.announce("responding")
    found, (_, choices) = _converge(sweeper, Reply(player), start, kept)
    replies = sweeper.stages.shape[player == "row"]
    return _response(found, sweeper.joined(choices), np.eye(replies, dtype=discount.dtype))


def solve(sweeper: Sweeper, search: Search) -> GameSolution:
    """Shapley's iteration, and then a bound on what each side's policy gets. It has no `q`."""
    discount, (rows, cols, _) = sweeper.stages.discount, sweeper.stages.shape
    start = _beginning(discount, sweeper.acyclic, search)
    kept = sweeper.zeros((rows,), discount.dtype), sweeper.zeros((cols,), discount.dtype)
    sweeper.announce("solving")
    found, kept = _converge(sweeper, rules.maxmin, start, kept)
    lower, row = _proof(sweeper, found, kept, "row")
    upper, col = _proof(sweeper, found, kept, "col")
    return GameSolution(**_proven_fields(found, lower, upper, discount), q=None, row=row, col=col)


def _proof(
    sweeper: Sweeper, solved: _Estimate, policies: Kept, player: Side
) -> tuple[_Estimate, Float[Array, "S actions"]]:
    """A bound on what one side's policy gets in each state, and that policy."""
    rule, found = Reply(player), solved
    kept = policies[player == "col"], sweeper.zeros((), np.int32)
    sweeper.announce(f"proving the {player} policy")
    if sweeper.acyclic is not True:
        found, kept = _converge(sweeper, rule, _continued(found, 0), kept)
    guess = _continued(found, 1 if player == "row" else -1)
    found, kept = _converge(sweeper, rule, guess, kept, extrapolate=False)
    return found, _nan_unless(sweeper.joined(kept[0]), solved.status.converged)


def _converge(
    sweeper: Sweeper, rule: Rule, start: _Estimate, kept: Kept, extrapolate: bool = True
) -> tuple[_Estimate, Kept]:
    """It uses up `start` and `kept`."""

    def step(
        loop: tuple[_Estimate, Kept, History | None],
    ) -> tuple[_Estimate, Kept, History | None]:
        (values, status), kept, history = loop
        if history is not None:
            history, values = extrapolation.advanced(history, values, status.sweeps)
        values, kept, report = sweeper.sweep(rule, values, kept, status.orders)
        return _Estimate(values, _next(status, report)), kept, history

    needed = extrapolate and sweeper.acyclic is not True
    loop = start, kept, extrapolation.blank_history(start.values) if needed else None
    return sweeper.repeat(lambda loop: loop[0].status.goes_on, step, loop)[:2]


@array_kernel
def _beginning(discount: Scalar, acyclic: Flag, search: Search) -> _Estimate:
    zero, horizon = jnp.float64(0), bellman.horizon_at(discount)
    values = jnp.where(jnp.isfinite(search.start), jnp.float64(search.start), 0)
    tolerance = jnp.float64(search.tolerance)
    orders = SweepSettings(jnp.bool(True), tolerance, horizon, zero, zero, zero, jnp.bool(False))
    return _Estimate(values, _first(orders, jnp.asarray(acyclic), jnp.int32(search.max_iterations)))


@array_kernel
def _continued(last: _Estimate, side: ArrayLike) -> _Estimate:
    """Where the next iteration starts, unless `last` failed: to one `side` of it, for a proof.

    That guess is far enough out to be likely to hold, unless this would loosen the start's bound.
    """
    report, orders, acyclic, limit, _, converged, _ = last.status
    enough = 2 * orders.horizon * report.residual
    widest = jnp.minimum(_WIDEST_GUESS * orders.tolerance, allowed_gap(orders.tolerance) / 4)
    values = last.values - side * jnp.minimum(enough, widest * orders.floor)
    orders = orders._replace(proves=jnp.not_equal(side, 0))
    return _Estimate(values, _first(orders, acyclic, limit * converged))


def _first(orders: SweepSettings, acyclic: Bool[Array, ""], limit: Int[Array, ""]) -> _Status:
    nothing = jax.tree.map(lambda x: x * jnp.nan, Report.empty())
    orders = orders._replace(backwards=orders.backwards | acyclic)
    return _Status(nothing, orders, acyclic, limit, jnp.int32(0), jnp.bool(False), limit > 0)


@array_kernel
def _next(last: _Status, report: Report) -> _Status:
    orders, sweeps, finite = last.orders, last.sweeps + 1, jnp.isfinite(report.residual)
    # A bound is proven by a sweep that moves nothing.
    settled = jnp.where(orders.proves, report.residual == 0, report.excess <= 1)
    converged = finite & (last.acyclic | settled)
    # This falls as fast as the discount, so that strategies that stand cannot prevent convergence.
    loosest = orders.horizon / orders.tolerance * jnp.exp(-sweeps / orders.horizon)
    orders = orders._replace(
        backwards=~orders.backwards,
        # Without a floor, a value that decays to 0 would never settle.
        floor=jnp.maximum(report.start_stakes, 1e-30 * report.stakes),
        spread=report.highest + report.negated_lowest,
        looseness=jnp.maximum(jnp.fmin(_LOOSENESS * report.excess, loosest), 0.5),
    )
    report = report._replace(residual=jnp.where(last.acyclic & finite, 0, report.residual))
    goes_on = finite & ~converged & (sweeps < last.limit)
    return _Status(report, orders, last.acyclic, last.limit, sweeps, converged, goes_on)


@array_kernel
def _response(
    found: _Estimate, choices: Int[Array, "S"], pure: Float[Array | np.ndarray, "B B"]
) -> Response:
    value, converged = found.status.report.start_value, found.status.converged
    value, values, policy = (
        jnp.where(converged, x, jnp.nan).astype(pure.dtype)
        for x in (jnp.where(value == 0, 0, value), found.values, pure[choices])
    )
    return Response(value, values, policy, converged)


@array_kernel
def _proven_fields(
    solved: _Estimate, lower: _Estimate, upper: _Estimate, discount: Scalar
) -> dict[str, Array]:
    """The fields of a `GameSolution` that say what is proven."""
    report, orders, dtype = solved.status.report, solved.status.orders, discount.dtype
    least, most = (
        jnp.where(x.status.converged, x.status.report.start_value, jnp.nan) for x in (lower, upper)
    )
    allowed = allowed_share(orders.tolerance, discount) * report.stakes
    converged = jnp.isfinite(most - least) & (upper.values - lower.values <= allowed).all()
    eps = jnp.finfo(dtype).eps  # so that the bounds are rounded outwards
    figures = {
        "value": jnp.where(converged, jnp.clip(report.start_value, least, most), jnp.nan),
        "values": jnp.where(converged, solved.values, jnp.nan),
        "lower": least - eps * jnp.abs(least),
        "upper": most + eps * jnp.abs(most),
        "residual": report.residual,
    }
    rounded = {name: x.astype(dtype) for name, x in figures.items()}
    gap = rounded["upper"] - rounded["lower"]
    return rounded | {"gap": gap, "iterations": solved.status.sweeps, "converged": converged}


@jax.jit(donate_argnums=0)
@array_kernel
def _nan_unless(policy: Float[Array, "S A"], converged: Bool[Array, ""]) -> Float[Array, "S A"]:
    return jnp.where(converged, policy, jnp.nan)
