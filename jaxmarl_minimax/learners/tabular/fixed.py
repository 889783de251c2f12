"""An opponent that does not learn."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key

from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import read
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, uniform


@frozen
class FixedPlayer:
    """Plays by `prob`, or uniformly over its legal actions if that is None."""

    prob: Float[Array, "*S A"] | None

    def init(self, key: Key[Array, ""], seat: Seat) -> None:
        return None

    def behaviour(
        self, tables: None, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        if self.prob is None:
            return seat.uniform(state)
        return self.prob if self.prob.ndim == 1 else read(self.prob, state)

    def update(self, tables: None, seat: Seat, transition: Transition, clock: Clock) -> None:
        return None

    def is_scale_free(self) -> bool:
        return True

    def rescaled(self, tables: None, factor: Float[Array, ""]) -> None:
        return None

    def policy(self, tables: None, seat: Seat) -> Float[Array, "S A"]:
        return (
            uniform(seat.legal)
            if self.prob is None
            else jnp.broadcast_to(self.prob, seat.legal.shape)
        )
