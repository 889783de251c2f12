"""The joint-action learner, from Claus and Boutilier (1998)."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Key

from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.learners.tabular.player import Seat
from jaxmarl_minimax.learners.tabular.q_learning import QLearning, Tables, greedy


@frozen
class JointActionLearner(QLearning):
    """Learns Q over joint actions, and best-responds to how often it has seen each of the other's.

    From Claus and Boutilier (1998). Settings are `TabularLearner`'s.
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        return Tables(*self._first_tables(key, seat, joint=True))

    def _revise(self, known: Tables, legal: Bool[Array, "A"], clock: Clock) -> Tables:
        seen = known.visits.sum(0, dtype=jnp.int32).astype(known.q.dtype)
        value, policy = greedy((known.q * (seen / seen.sum())[None]).sum(1), legal)
        return known._replace(values=value, policy=policy)
