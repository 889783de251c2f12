"""An opponent that does not learn."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import read
from jaxmarl_minimax.learners.tabular.player import Seat, Transition, uniform


@frozen
class FixedPlayer:
    """Plays by `prob`, or uniformly over its legal actions if that is None."""

    prob: Float[Array | np.ndarray, "*S A"] | None

    @property
    def as_given(self) -> Float[Array | np.ndarray, "*S A"] | str:
        """Its policy, in the form that users give one."""
        return "random" if self.prob is None else self.prob

    def init(self, key: Key[Array, ""], seat: Seat) -> None:
        return None

    def behaviour(
        self, tables: None, seat: Seat, state: Int[Array, ""], clock: Clock
    ) -> Float[Array, "A"]:
        if self.prob is None:
            return seat.uniform(state)
        prob = jnp.asarray(self.prob)
        return prob if prob.ndim == 1 else read(prob, state)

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


def or_uniform(
    policies: Float[np.ndarray, "N S A"], legal: Bool[Array, "S A"]
) -> Float[np.ndarray, "N S A"]:
    """Uniform play in place of a failed run's policy, for which the solvers would refuse all."""
    return np.where(np.isfinite(policies).all((1, 2), keepdims=True), policies, uniform(legal))
