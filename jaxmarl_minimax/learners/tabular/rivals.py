"""The learners that Minimax-Q is compared with. Each answers the opponent that it has met."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import ByVisits, Clock, Geometric, Rate, check_rate, rate_at
from jaxmarl_minimax.kernels import read, write
from jaxmarl_minimax.learners.tabular.base import TabularLearner
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, uniform


class Tables(NamedTuple):
    """What a rival knows: of every state, or without the S axis, of one."""

    q: Float[Array, "*entries"]
    visits: Int[Array, "*entries"]
    values: Float[Array, "*S"]
    policy: Float[Array, "*S A"]
    average_policy: Float[Array, "*S A"] | None = None


@frozen
class QLearning(TabularLearner):
    """Q-learning (Watkins 1989), which takes the opponent for part of the environment.

    Its policy is greedy, with ties shared evenly. Settings are `TabularLearner`'s.
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        return Tables(*self._first_tables(key, seat, joint=False))

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        state, played = transition.state, transition[1 : tables.q.ndim]
        new, visits = self._step_toward_target(tables, seat, transition, clock)
        before, legal = jax.tree.map(lambda table: read(table, state), tables), seat.legal_in(state)
        q, counts = write(before.q, new, *played), write(before.visits, visits, *played)
        after = self._revise(before._replace(q=q, visits=counts), legal, clock)
        return jax.tree.map(lambda table, row: write(table, row, state), tables, after)

    def _revise(self, known: Tables, legal: Bool[Array, "A"], clock: Clock) -> Tables:
        """One state's value and policy, given its new Q."""
        value, policy = _greedy(known.q, legal)
        return known._replace(values=value, policy=policy)


@frozen
class JointActionLearner(QLearning):
    """Learns Q over joint actions, and best-responds to how often it has seen each of the other's.

    From Claus and Boutilier (1998). Settings are `TabularLearner`'s.
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        return Tables(*self._first_tables(key, seat, joint=True))

    def _revise(self, known: Tables, legal: Bool[Array, "A"], clock: Clock) -> Tables:
        seen = known.visits.sum(0, dtype=jnp.int32).astype(known.q.dtype)
        value, policy = _greedy((known.q * (seen / seen.sum())[None]).sum(1), legal)
        return known._replace(values=value, policy=policy)


@frozen
class WolfPHC(QLearning):
    """Policy hill-climbing that moves faster when losing (Bowling and Veloso 2002).

    Each step moves probability to the greedy action. The learner is winning if its policy does
    better by its own Q than its average policy does. Other settings are `TabularLearner`'s.

    Attributes:
        winning_rate: The most probability moved in a step when winning, or a schedule.
        losing_rate: The same when losing. It should be the larger.
    """

    # Q has to track an opponent who keeps moving, and exploration shifts the point of balance.
    step_size: Rate | None = Geometric(0.2, 0.01)
    exploration: Rate = 0.05
    winning_rate: Rate = ByVisits(4.0)
    losing_rate: Rate = ByVisits(16.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("winning_rate", self.winning_rate)
        check_rate("losing_rate", self.losing_rate)

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        return super().init(key, seat)._replace(average_policy=uniform(seat.legal))

    def _revise(self, known: Tables, legal: Bool[Array, "A"], clock: Clock) -> Tables:
        q, policy, visits = known.q, known.policy, known.visits.sum(dtype=jnp.int32)
        average = jnp.asarray(known.average_policy)
        average += (policy - average) / visits.astype(q.dtype)
        winning = ((policy - average) * q).sum() > 0
        slow, fast = (rate_at(x, clock, visits) for x in (self.winning_rate, self.losing_rate))
        share = jnp.where(winning, slow, fast) / jnp.maximum(legal.astype(q.dtype).sum() - 1, 1)
        value, greedy = _greedy(q, legal)
        kept = jnp.maximum(policy - share * (greedy == 0), 0)
        policy = jnp.maximum(kept + greedy * (1 - kept.sum()), 0)
        return known._replace(values=value, policy=policy, average_policy=average)


def _greedy(
    q: Float[Array, "A"], legal: Bool[Array, "A"]
) -> tuple[Float[Array, ""], Float[Array, "A"]]:
    q = jnp.where(legal, q, -jnp.inf)
    return q.max(), uniform(legal & (q >= q.max()), q.dtype)
