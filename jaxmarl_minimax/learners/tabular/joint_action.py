"""The joint-action learner, from Claus and Boutilier (1998)."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Key

from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.learners.tabular.player import Seat
from jaxmarl_minimax.learners.tabular.q_learning import QLearning, Tables, greedy


@lists_settings
@frozen
class JointActionLearner(QLearning):
    """The joint-action learner, which best-responds to the opponent's action frequencies.

    With f(s, b) the share of its visits to state s in which the opponent played b:

        Q(s, a, b) += step_size * (reward + discount * V(s') - Q(s, a, b))
        V(s) = max over a of  sum_b f(s, b) Q(s, a, b)

    Its policy is greedy, with ties shared evenly.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.make("soccer"), jm.JointActionLearner(), jm.MinimaxQ())

    References:
        Claus and Boutilier, "The dynamics of reinforcement learning in cooperative multiagent
        systems", 1998.
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        return Tables(*self._first_tables(key, seat, joint=True))

    def _revise(self, known: Tables, legal: Bool[Array, "A"], clock: Clock) -> Tables:
        seen = known.visits.sum(0, dtype=jnp.int32).astype(known.q.dtype)
        value, policy = greedy((known.q * (seen / seen.sum())[None]).sum(1), legal)
        return known._replace(values=value, policy=policy)
