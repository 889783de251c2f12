"""Q-learning, from Watkins (1989), and the update that the other baselines share with it."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import read, write
from jaxmarl_minimax.learners.tabular.base import TabularLearner
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, uniform


class Tables(NamedTuple):
    """What a baseline learner knows: of every state, or without the S axis, of one."""

    q: Float[Array, "*entries"]
    visits: Int[Array, "*entries"]
    values: Float[Array, "*S"]
    policy: Float[Array, "*S A"]
    average_policy: Float[Array, "*S A"] | None = None


@lists_settings
@frozen
class QLearning(TabularLearner):
    """Independent Q-learning, which treats the opponent as part of the environment.

    After playing a in state s, and reaching s':

        Q(s, a) += step_size * (reward + discount * max over a' of Q(s', a') - Q(s, a))

    Its policy is greedy, with ties shared evenly, so a best response can exploit it in any game
    that calls for a mixed strategy. Against a fixed opponent it learns a best response.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> learner = jm.QLearning(exploration=0.2)
        >>> experiment = jm.Experiment(jm.make("soccer"), learner, opponent="random")

    References:
        Watkins, "Learning from delayed rewards", 1989.
    """

    def init(self, key: Key[Array, ""], seat: Seat) -> Tables:
        """Q at its initial value, and a uniform policy."""
        return Tables(*self._first_tables(key, seat, joint=False))

    def update(self, tables: Tables, seat: Seat, transition: Transition, clock: Clock) -> Tables:
        """Move one entry of Q toward its target, and revise that state's value and policy."""
        state, played = transition.state, transition[1 : tables.q.ndim]
        new, visits = self._step_toward_target(tables, seat, transition, clock)
        known, legal = jax.tree.map(lambda table: read(table, state), tables), seat.legal_in(state)
        q, counts = write(known.q, new, *played), write(known.visits, visits, *played)
        revised = self._revise(known._replace(q=q, visits=counts), legal, clock)
        chex.assert_trees_all_equal_shapes(revised, known)  # `write` would reshape them
        return jax.tree.map(lambda table, row: write(table, row, state), tables, revised)

    def _revise(self, known: Tables, legal: Bool[Array, "A"], clock: Clock) -> Tables:
        """One state's value and policy, given its new Q."""
        value, policy = greedy(known.q, legal)
        return known._replace(values=value, policy=policy)


def greedy(
    q: Float[Array, "A"], legal: Bool[Array, "A"]
) -> tuple[Float[Array, ""], Float[Array, "A"]]:
    """The best legal value, and the policy that shares its probability among the ties."""
    q = jnp.where(legal, q, -jnp.inf)
    return q.max(), uniform(legal & (q >= q.max()), q.dtype)
