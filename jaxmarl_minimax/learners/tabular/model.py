"""An empirical model of a Markov game: how often each joint action has had each outcome."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxmarl_minimax.kernels import indices, read, write
from jaxmarl_minimax.learners.tabular.player import Seat, Transition

ENDED = -1


class Model(NamedTuple):
    """Each joint action's outcomes, in the order first seen. `successor` may be `ENDED`."""

    counts: Int[Array, "S A B K"]
    reward: Float[Array, "S A B K"]
    successor: Int[Array, "S A B K"]

    @classmethod
    def empty(cls, seat: Seat) -> "Model":
        shape = *seat.legal.shape, seat.other_legal.shape[1], seat.outcomes
        return cls(jnp.zeros(shape, jnp.int32), jnp.zeros(shape), jnp.zeros(shape, jnp.int32))

    def with_step(self, transition: Transition) -> "Model":
        entry, reward = transition[:3], transition.reward
        successor = jnp.where(transition.discount > 0, transition.successor, ENDED)
        counts, rewards, successors = (read(table, *entry) for table in self)
        fits = (counts == 0) | ((rewards == reward) & (successors == successor))
        slots = indices(len(counts))
        slot = jnp.where(fits, slots, len(slots)).min()
        # With no room, these counts were of another game, from before a warm start. Begin again.
        counts, slot = jnp.where(slot < len(slots), counts, 0), slot % len(slots)
        return Model(
            write(self.counts, counts + (slots == slot), *entry),
            write(self.reward, reward, *entry, slot),
            write(self.successor, successor, *entry, slot),
        )
