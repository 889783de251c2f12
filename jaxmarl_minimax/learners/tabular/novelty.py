"""Count-based exploration: toward rarely tried joint actions, and the states that lead to them.

An action's novelty is its expected discounted sum of bonuses 1 / visits, learned by temporal
differences (after Strehl and Littman 2008). It is kept apart from Q, which it never biases.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import indices, read, rewrite_if, write
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, uniform

_DISCOUNT, _STEP_SIZE = 0.9, 0.3
_SHARPNESS = 16  # the power of its novelty to which an action's probability is proportional
_TURN, _SWING = 64, 0.9  # steps in a turn, and how far a turn takes exploration toward 0 or 1


class Novelty(NamedTuple):
    """Each action's, each state's mean, and the probabilities with which an exploring step acts."""

    actions: Float[Array, "S A"]
    states: Float[Array, "S"]
    policy: Float[Array, "S A"]

    @classmethod
    def initial(cls, seat: Seat) -> "Novelty":
        return cls(jnp.ones(seat.legal.shape), jnp.ones(len(seat.legal)), uniform(seat.legal))

    def with_step(
        self, seat: Seat, transition: Transition, visits: Int[Array, ""], clock: Clock
    ) -> "Novelty":
        """After the `visits`th play of that joint action."""
        state, action, _other, _reward, discount, successor = transition
        later = jnp.where(discount > 0, _DISCOUNT * read(self.states, successor), 0)
        target = (1 - _DISCOUNT) / visits.astype(later.dtype) + later
        old = read(self.actions, state)
        new = jnp.where(indices(len(old)) == action, old + _STEP_SIZE * (target - old), old)

        def sharpened(_: Array) -> tuple[Float[Array, "A"], None]:
            legal = jnp.where(seat.legal_in(state), new, 0)
            weights = (legal * (1 / legal.max())) ** _SHARPNESS
            return weights * (1 / weights.sum()), None

        # This is the costly part, and out of its turn a side has little use for it.
        policy, _ = rewrite_if(_own_turn(seat, clock), sharpened, lambda: None, self.policy, state)
        mean = (new * seat.uniform(state)).sum()
        return Novelty(write(self.actions, new, state), write(self.states, mean, state), policy)

    def seeking(self, seat: Seat, state: Int[Array, ""]) -> Float[Array, "A"]:
        policy = read(self.policy, state)
        if not seat.masked:
            return policy
        # A warm start may bring actions that this game forbids.
        return jnp.where((seat.legal_in(state) | (policy == 0)).all(), policy, seat.uniform(state))


def in_turns(exploration: Float[Array, ""], seat: Seat, clock: Clock) -> Float[Array, ""]:
    """More than `exploration` while the other side has less, and then the reverse.

    A policy's flaws lie where it is followed and the opponent strays.
    """
    swing = _SWING * jnp.minimum(exploration, 1 - exploration)
    return exploration + jnp.where(_own_turn(seat, clock), swing, -swing)


def _own_turn(seat: Seat, clock: Clock) -> Bool[Array, ""]:
    return jnp.equal((clock.step & _TURN) == 0, seat.player == "row")
