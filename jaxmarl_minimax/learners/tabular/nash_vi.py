"""Optimistic Nash value iteration, after Liu, Yu, Bai and Jin (2021)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock, Linear, Number, Rate, check_rate, rate_at
from jaxmarl_minimax.kernels import array_kernel, read, write
from jaxmarl_minimax.learners.tabular.bounds import Bound, Bounds, Confidence, iterate_bounds
from jaxmarl_minimax.learners.tabular.model import ENDED, Model
from jaxmarl_minimax.learners.tabular.player import (
    Seat,
    Transition,
    is_built_in,
    uniform,
    without_negligible,
)

_OPTIMISTIC_SHARE = 0.7  # of the steps that are not random; the rest put `policy` to the test
_FIRST_DISCOUNT, _HIGHEST_DISCOUNT = 0.9, 0.9999
_SWEEPS, _LAST_SWEEPS = 3, 200  # in a plan, unless the run is long enough to afford more


class Tables(NamedTuple):
    """What a Nash-VI learner knows.

    `values`, `policy` and `reply` solve the pessimistic `q`, as of the last plan.
    """

    q: Float[Array, "S A B"]
    visits: Int[Array, "S A B"]
    values: Float[Array, "S"]
    policy: Float[Array, "S A"]
    reply: Float[Array, "S B"]
    optimistic: Bound
    model: Model


@lists_settings
@frozen
class NashVI:
    """Optimistic Nash value iteration, a model-based learner.

    It counts the outcomes of each joint action, and at intervals runs Shapley's iteration on that
    model twice:

        optimistic Q(s, a, b)  = mean of (reward + discount V(s')) + optimism * standard error
        pessimistic Q(s, a, b) = mean of (reward + discount V(s')) - pessimism * standard error

    An untried joint action is as good as anything seen in the first, and as bad in the second. It
    explores mostly by the optimistic solution. Its `policy`, `values` and `q` are the pessimistic
    one's. The bonuses are smaller than the paper's proof needs.

    Attributes:
        exploration: The probability of a uniform legal action: a number or a schedule.
        optimism: The standard errors that the optimistic solution adds. More spreads play over more
            of the game.
        pessimism: Those that the pessimistic one takes away. With 0, `values` do not lean low.
        plans: How many times in a run it solves its model, at even intervals. The policy changes
            only then. Lower it for a very large game.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.make("soccer"), jm.NashVI(plans=50))

    References:
        Liu, Yu, Bai and Jin, "A sharp analysis of model-based reinforcement learning with
        self-play", 2021.
    """

    exploration: Rate = Linear(0.3, 0.1)
    optimism: Number = 2.0
    pessimism: Number = 1.0
    plans: int = static(default=200)

    def __post_init__(self) -> None:
        check_rate("exploration", self.exploration)
        checks.check_number("optimism", self.optimism, 0)
        checks.check_number("pessimism", self.pessimism, 0)
        checks.check_count("plans", self.plans)

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        """An empty model, and uniform policies."""
        model = Model.empty(seat)
        shape = model.counts.shape[:-1]
        blank = Bound(jnp.zeros(shape[0]), uniform(seat.legal), uniform(seat.other_legal))
        return Tables(jnp.zeros(shape), jnp.zeros(shape, jnp.int32), *blank, blank, model)

    def behaviour(
        self, tables: Tables, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        """A mixture of the optimistic policy, the pessimistic one and uniform exploration."""
        visits = read(tables.visits, state).sum(dtype=jnp.int32)
        exploration = rate_at(self.exploration, clock, visits)
        optimistic, pessimistic = read(tables.optimistic.policy, state), read(tables.policy, state)
        # A warm start may bring actions that this game forbids.
        allowed = (seat.legal_in(state) | (optimistic == 0)).all()
        share = jnp.where(allowed, _OPTIMISTIC_SHARE, 0).astype(optimistic.dtype)
        planned = share * optimistic + (1 - share) * pessimistic
        return (1 - exploration) * planned + exploration * seat.uniform(state)

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        """Count the transition in the model."""
        entry = transition[:3]
        visits = write(tables.visits, read(tables.visits, *entry) + 1, *entry)
        return tables._replace(visits=visits, model=tables.model.with_step(transition))

    def plan(self, tables: Tables, seat: Seat, clock: Clock) -> Tables:
        """Solve the model again, for both bounds."""
        known = Bounds(Bound(*tables[2:5]), tables.optimistic, tables.q)
        lower, upper, q = _planned(known, tables.model, self, seat, clock)
        return Tables(q, tables.visits, *lower, upper, tables.model)

    def policy(self, tables: Tables, seat: Seat) -> Float[Array, "S A"]:
        """The pessimistic policy, as of the last plan."""
        model = tables.model
        states = lax.broadcasted_iota(jnp.int32, model.successor.shape, 0)
        returns = (model.counts > 0) & (model.successor != ENDED) & (model.successor <= states)
        return lax.cond(
            seat.discount == 1,
            lambda: jnp.where(
                returns.any(),
                without_negligible(tables.policy, tables.visits.sum((1, 2))),
                tables.policy,
            ),
            lambda: tables.policy,
        )

    def values(self, tables: Tables) -> Float[Array, "S"]:
        """The pessimistic V."""
        return tables.values

    def is_scale_free(self) -> bool:
        """Whether rewards times a power of two would give the same policies."""
        return is_built_in(self)

    def rescaled(self, tables: Tables, factor: Float[Array, ""]) -> Tables:
        """The tables, had the rewards been `factor` times as large."""
        if not is_built_in(self):
            return tables
        optimistic, model = tables.optimistic, tables.model
        return tables._replace(
            q=tables.q * factor,
            values=tables.values * factor,
            optimistic=optimistic._replace(values=optimistic.values * factor),
            model=model._replace(reward=model.reward * factor),
        )


@array_kernel
def _planned(known: Bounds, model: Model, learner: NashVI, seat: Seat, clock: Clock) -> Bounds:
    """A few more sweeps; but after the last step, a solution from scratch."""
    last = clock.step == clock.steps
    # Near discount 1 a loop keeps any stale value, and an optimist is in no hurry to explore.
    limit = _FIRST_DISCOUNT + (_HIGHEST_DISCOUNT - _FIRST_DISCOUNT) * jnp.float64(clock.progress)
    discount = jnp.minimum(jnp.float64(seat.discount), limit)
    # The last plan may solve one matrix game for each step of the run, and the others an eighth.
    affordable = jnp.int32(clock.steps // len(seat.legal))
    sweeps = jnp.where(
        last,
        jnp.maximum(affordable, _LAST_SWEEPS),
        jnp.maximum(affordable // learner.plans // 8, _SWEEPS),
    )
    # Until there is a reward, optimism has no units. A `q` of zeros marks such values.
    rewarded = (model.reward != 0).any()
    stale = last | (rewarded & (known.q == 0).all())
    lower, upper = (x._replace(values=jnp.where(stale, 0, x.values)) for x in known[:2])
    confidence = Confidence(jnp.float64(learner.pessimism), jnp.float64(learner.optimism))
    start = Bounds(lower, upper, known.q)
    lower, upper, q = iterate_bounds(start, model, seat, confidence, discount, sweeps)
    lower = lower._replace(values=jnp.where(rewarded, lower.values, 0))
    return Bounds(lower, upper, jnp.where(rewarded, q, 0))
