"""Sweeping until the values settle: for a best response, and for an equilibrium with its proof."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int, PyTree

from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Values
from jaxmarl_minimax.solvers.certificate import GameSolution, Scalar, Side, allowed_gap
from jaxmarl_minimax.solvers.gauss_seidel import rules
from jaxmarl_minimax.solvers.gauss_seidel.block import Report
from jaxmarl_minimax.solvers.gauss_seidel.rules import Orders, Reply, Rule
from jaxmarl_minimax.solvers.gauss_seidel.stages import shapes_of
from jaxmarl_minimax.solvers.gauss_seidel.sweepers import Blocks, Kept, Sweeper
from jaxmarl_minimax.solvers.mdp import Response, Search

_LOOSENESS = 0.1  # of the last sweep's largest change


class _Status(NamedTuple):
    """What the last sweep saw, and the next one's orders."""

    report: Report
    orders: Orders
    sweeps: Int[Array, ""]
    converged: Bool[Array, ""]
    goes_on: Bool[Array, ""]


class _Iterate(NamedTuple):
    values: Values
    kept: PyTree
    status: _Status


def respond_to_row(sweeper: Sweeper, search: Search, policy: Float[Array, "S A"]) -> Response:
    return _respond(sweeper, search, policy, "row")


def respond_to_col(sweeper: Sweeper, search: Search, policy: Float[Array, "S B"]) -> Response:
    return _respond(sweeper, search, policy, "col")


def _respond(
    sweeper: Sweeper, search: Search, policy: Float[Array, "S _"], player: Side
) -> Response:
    start, orders = _beginning(sweeper.stages.discount, search)
    kept = sweeper.split(policy), sweeper.zeros((), np.int32)
    found = _iterate(sweeper, "responding", Reply(player), start, kept, orders, search)
    replies = len(shapes_of(sweeper.stages).legal[player == "row"])
    choices = sweeper.joined(found.kept[1])
    return _response(found.values, choices, found.status, sweeper.stages.discount, replies)


def solve(sweeper: Sweeper, search: Search) -> GameSolution:
    """Shapley's iteration, and then a bound on what each side's policy gets. It has no `q`."""
    discount, legal = sweeper.stages.discount, shapes_of(sweeper.stages).legal
    start, orders = _beginning(discount, search)
    blank = (
        sweeper.zeros(legal[0].shape, discount.dtype),
        sweeper.zeros(legal[1].shape, discount.dtype),
    )
    values, kept, status = _iterate(sweeper, "solving", rules.maxmin, start, blank, orders, search)

    def proof(player: Side, policy: Blocks) -> _Iterate:
        guess = _guess_bound(values, status, sweeper.acyclic, 1 if player == "row" else -1)
        kept = policy, sweeper.zeros((), np.int32)
        limit = search._replace(max_iterations=status.converged * search.max_iterations)
        rule, work = Reply(player, bound=True), f"proving the {player} policy"
        found = _iterate(sweeper, work, rule, guess, kept, status.orders, limit)
        return found._replace(kept=sweeper.joined(found.kept[0]))

    lower, upper = proof("row", kept[0]), proof("col", kept[1])
    found = _judged(values, status, lower._replace(kept=None), upper._replace(kept=None), discount)
    row, col = (_unless_failed(status.converged, x.kept) for x in (lower, upper))
    return GameSolution(**found, q=None, row=row, col=col)


def _iterate(
    sweeper: Sweeper,
    work: str,
    rule: Rule,
    values: Values,
    kept: Kept,
    orders: Orders,
    search: Search,
) -> _Iterate:
    # A bound is proven by a sweep that moves nothing.
    most_excess = 0.0 if isinstance(rule, Reply) and rule.bound else 1.0

    def step(last: _Iterate) -> _Iterate:
        values, kept, report = sweeper.sweep(rule, last.values, last.kept, last.status.orders)
        status = _next(last.status, report, sweeper.acyclic, most_excess, search.max_iterations)
        return _Iterate(values, kept, status)

    start = _Iterate(values, kept, _first(orders, sweeper.acyclic, search.max_iterations))
    return sweeper.repeat(work, lambda last: last.status.goes_on, step, start)


@jax.jit
def _beginning(discount: Scalar, search: Search) -> tuple[Values, Orders]:
    zero, horizon = jnp.float64(0), bellman.horizon_at(discount)
    start = jnp.where(jnp.isfinite(search.start), jnp.float64(search.start), 0)
    return start, Orders(jnp.bool(True), jnp.float64(search.tolerance), horizon, zero, zero, zero)


@jax.jit
def _first(orders: Orders, acyclic: ArrayLike, max_iterations: ArrayLike) -> _Status:
    nothing = jax.tree.map(lambda x: x * jnp.nan, Report.empty())
    orders = orders._replace(backwards=orders.backwards | acyclic)
    return _Status(nothing, orders, jnp.int32(0), jnp.bool(False), jnp.asarray(max_iterations) > 0)


@jax.jit
def _next(
    last: _Status,
    report: Report,
    acyclic: ArrayLike,
    most_excess: ArrayLike,
    max_iterations: ArrayLike,
) -> _Status:
    orders, sweeps, finite = last.orders, last.sweeps + 1, jnp.isfinite(report.residual)
    converged = finite & (acyclic | (report.excess <= most_excess))
    # This falls as fast as the discount, so that strategies that stand cannot prevent convergence.
    loosest = orders.horizon / orders.tolerance * (1 - 1 / orders.horizon) ** sweeps
    orders = orders._replace(
        backwards=~orders.backwards,
        # Without a floor, a value that decays to 0 would never settle.
        floor=jnp.maximum(report.start_stakes, 1e-30 * report.stakes),
        spread=report.highest + report.negated_lowest,
        looseness=jnp.maximum(jnp.fmin(_LOOSENESS * report.excess, loosest), 0.5),
    )
    report = report._replace(residual=jnp.where(acyclic & finite, 0, report.residual))
    return _Status(
        report, orders, sweeps, converged, finite & ~converged & (sweeps < max_iterations)
    )


@jax.jit
def _guess_bound(values: Values, status: _Status, acyclic: ArrayLike, sign: ArrayLike) -> Values:
    """Far enough to one side that it is likely to hold, unless that would loosen the start's."""
    report, orders = status.report, status.orders
    enough = 2 * orders.horizon * report.residual
    return values - sign * jnp.minimum(enough, 4 * orders.tolerance * orders.floor)


@jax.jit(static_argnames="replies")
def _response(
    values: Values, choices: Int[Array, "S"], status: _Status, like: Scalar, replies: int
) -> Response:
    found = status.report.start_value, values, jax.nn.one_hot(choices, replies)
    value, values, policy = (
        jnp.where(status.converged, x + 0.0, jnp.nan).astype(like.dtype) for x in found
    )
    return Response(value, values, policy, status.converged)


@jax.jit
def _judged(
    values: Values, status: _Status, lower: _Iterate, upper: _Iterate, discount: Scalar
) -> dict[str, Array]:
    """The fields of a `GameSolution` that say what is proven."""
    report, orders, eps = status.report, status.orders, jnp.finfo(discount.dtype).eps
    least, most = (
        jnp.where(x.status.converged, x.status.report.start_value, jnp.nan) for x in (lower, upper)
    )
    rounding = 4 * eps * jnp.where(discount < 1, orders.horizon, 1)
    allowed = (allowed_gap(orders.tolerance) + rounding) * report.stakes
    converged = jnp.isfinite(most - least) & (upper.values - lower.values <= allowed).all()
    value = jnp.where(converged, jnp.clip(report.start_value, least, most), jnp.nan)
    least, most, value, values, residual = (
        x.astype(discount.dtype)
        for x in (
            least - eps * jnp.abs(least),
            most + eps * jnp.abs(most),
            value,
            jnp.where(converged, values, jnp.nan),
            report.residual,
        )
    )
    proof = {"lower": least, "upper": most, "gap": most - least, "converged": converged}
    return proof | {
        "value": value,
        "values": values,
        "residual": residual,
        "iterations": status.sweeps,
    }


@jax.jit(donate_argnums=1)
def _unless_failed(converged: Bool[Array, ""], policy: Float[Array, "S A"]) -> Float[Array, "S A"]:
    return jnp.where(converged, policy, jnp.nan)
