"""Value iteration on an empirical model, for an optimistic and a pessimistic view of the game.

It all runs inside a kernel. Sums are in float64, with states as the last axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, UInt32

from jaxmarl_minimax.kernels import kernel
from jaxmarl_minimax.learners.tabular.model import ENDED, Model
from jaxmarl_minimax.learners.tabular.player import Seat
from jaxmarl_minimax.solvers.bellman import smallest_reward
from jaxmarl_minimax.solvers.certificate import Equilibrium
from jaxmarl_minimax.solvers.matrix import copy_legal, solve_legal, solve_one
from jaxmarl_minimax.solvers.support import solve_on_support
from jaxmarl_minimax.solvers.tracking import Masks

Scalar = Float[Array, ""]

_MARGIN = 0.1  # of the smallest reward: it puts what is untried beyond all that has been seen
_HOPE, _DOUBT = 0.2, 0.4  # imagined visits to each joint action, which went best and worst
_SETTLED = 8  # times the spacing of floats, beside the largest value


class Bound(NamedTuple):
    """A solution of each state's matrix game."""

    values: Float[Array, "S"]
    policy: Float[Array, "S A"]
    reply: Float[Array, "S B"]


class Bounds(NamedTuple):
    """`lower` solves the matrix games `q`."""

    lower: Bound
    upper: Bound
    q: Float[Array, "S A B"]


class Confidence(NamedTuple):
    """How many standard errors each bound lies from the estimate."""

    lower: Scalar
    upper: Scalar


class _Extremes(NamedTuple):
    """Each action's worst reward, among the steps that ended the game and among the others."""

    final: Float[Array, "n"]
    passing: Float[Array, "n"]

    @classmethod
    def of(
        cls, reward: Float[Array, "K n m S"], seen: Bool[Array, "K n m S"], ended: Array
    ) -> "_Extremes":
        kinds = seen & ended, seen & ~ended
        return cls(*(jnp.where(kind, reward, jnp.inf).min((0, 2, 3)) for kind in kinds))

    def floor(self, later: Scalar) -> Float[Array, "n"]:
        """The worst return, if what follows is worth `later`. A new action takes the lowest."""
        worst = jnp.minimum(self.final, self.passing + later)
        return jnp.where(worst < jnp.inf, worst, worst.min())


class _Estimate(NamedTuple):
    """A model, laid out for backups."""

    visits: Float[Array, "A B S"]
    prob: Float[Array, "K A B S"]
    reward: Float[Array, "K A B S"]
    weight: Float[Array, "K A B S"]
    successor: UInt32[Array, "K A B S"]

    def q(self, values: Float[Array, "S"], errors: Scalar) -> Float[Array, "A B S"]:
        """The mean return of each joint action that has been tried, plus its standard `errors`."""
        at = jnp.float64(values).at[self.successor]
        later = at.get(mode="promise_in_bounds", wrap_negative_indices=False)
        returns = self.reward + self.weight * later
        mean = (self.prob * returns).sum(0)
        variance = (self.prob * (returns - mean[None]) ** 2).sum(0)
        return mean + errors * jnp.sqrt(variance / jnp.maximum(self.visits, 1))


def iterate_bounds(
    bounds: Bounds,
    model: Model,
    seat: Seat,
    confidence: Confidence,
    discount: Scalar,
    sweeps: Int[Array, ""],
) -> Bounds:
    """Shapley's iteration on both, until the lower settles or for `sweeps` passes over the states.

    To the pessimist an untried joint action is the worst that its own action has ever paid, and
    then the worst state. To the optimist it is the best that the other's action has ever paid,
    and then the best state. So a penalty on one action does not colour the rest.
    """
    counts, reward, successor = (table.swapaxes(0, -1) for table in model)
    reward, seen, ended = jnp.float64(reward), counts > 0, successor == ENDED
    visits = jnp.float64(counts).sum(0)
    prob, weight = counts / jnp.maximum(visits, 1)[None], jnp.where(ended, 0, discount)
    estimate = _Estimate(visits, prob, reward, weight, jnp.uint32(jnp.maximum(successor, 0)))
    own = _Extremes.of(reward, seen, ended)
    other = _Extremes.of(*(x.swapaxes(1, 2) for x in (-reward, seen, ended)))
    margin, dtype = _MARGIN * smallest_reward(reward), bounds.q.dtype
    # A few visits may all have gone one way by luck, which no standard error shows.
    hope = _HOPE / (_HOPE + visits)
    doubt = _DOUBT * confidence.lower / (_DOUBT * confidence.lower + jnp.maximum(visits, 1) ** 2)
    masks = (seat.legal, seat.other_legal) if seat.masked else None

    def sweep(loop: tuple[Bounds, Array]) -> tuple[Bounds, Array]:
        (lower, upper, _), left = loop
        # From its own bound, the worst state would be an unknown one, and sink with every sweep.
        ends = jnp.float64(upper.values.min()), jnp.float64(lower.values.max())
        worst, best = jnp.minimum(*ends), jnp.maximum(*ends)
        floor = own.floor(discount * worst)[:, None, None] - margin
        ceiling = margin - other.floor(-discount * best)[None, :, None]
        low = estimate.q(lower.values, -confidence.lower)
        low = jnp.where(visits > 0, low + doubt * jnp.minimum(worst - low, 0), floor)
        high = estimate.q(upper.values, confidence.upper)
        high += hope * (ceiling - high)
        low, high = (jnp.moveaxis(q.astype(dtype), -1, 0) for q in (low, high))
        found = Bounds(_solve_each(lower, low, masks), _solve_each(upper, high, masks), low)
        change = jnp.abs(found.lower.values - lower.values).max()
        moving = change > _SETTLED * jnp.finfo(dtype).eps * jnp.abs(lower.values).max()
        return found, jnp.where(moving, left - 1, 0)

    return lax.while_loop(lambda loop: loop[1] > 0, sweep, (bounds, sweeps))[0]


@jax.jit  # so that both bounds share one trace
def _solve_each(last: Bound, q: Float[Array, "S A B"], masks: tuple[Array, Array] | None) -> Bound:
    return Bound(*jax.vmap(_solve)(Equilibrium(*last), q, masks))


@kernel
def _solve(last: Equilibrium, payoff: Float[Array, "A B"], masks: Masks) -> Equilibrium:
    """From one sweep to the next, most equilibria keep their support."""

    def afresh() -> Equilibrium:
        solution = solve_one(payoff) if masks is None else solve_legal(payoff, *masks)
        return Equilibrium(solution.value, solution.row, solution.col)

    if min(payoff.shape) < 3:
        return afresh()
    legal = payoff if masks is None else copy_legal(payoff, *masks)
    guess, proven = solve_on_support(last, legal, masks)
    if masks is not None:  # a warm start may bring actions that this game forbids
        proven &= (masks[0] | (guess.row == 0)).all() & (masks[1] | (guess.col == 0)).all()
    return lax.cond(proven, lambda: guess, afresh)
