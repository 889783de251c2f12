"""WoLF policy hill-climbing, from Bowling and Veloso (2002)."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Key

from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import ByVisits, Clock, Geometric, Rate, check_rate, rate_at
from jaxmarl_minimax.learners.tabular.player import Seat, uniform
from jaxmarl_minimax.learners.tabular.q_learning import QLearning, Tables, greedy


@lists_settings
@frozen
class WolfPHC(QLearning):
    """WoLF policy hill-climbing ("win or learn fast"), which moves faster when it is losing.

    It learns Q(s, a) as `QLearning` does. After each step, every other legal action gives up to
    rate / (legal actions - 1) of probability to the greedy one, where

        rate = winning_rate  if sum_a policy(s, a) Q(s, a) > sum_a average_policy(s, a) Q(s, a)
               losing_rate   otherwise

    Attributes:
        winning_rate: The most probability moved in a step when winning: a number or a schedule,
            whose visits are the state's.
        losing_rate: The same when losing. It should be the larger.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> learner = jm.WolfPHC(winning_rate=0.01, losing_rate=0.04)
        >>> experiment = jm.Experiment(jm.make("rock-paper-scissors"), learner)

    References:
        Bowling and Veloso, "Multiagent learning using a variable learning rate", 2002.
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
        value, best = greedy(q, legal)
        kept = jnp.maximum(policy - share * (best == 0), 0)
        policy = jnp.maximum(kept + best * (1 - kept.sum()), 0)
        return known._replace(values=value, policy=policy, average_policy=average)
