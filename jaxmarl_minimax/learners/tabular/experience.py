"""What play shows of a game's scale and noise, from which Minimax-Q's defaults follow.

None of it is a model: nothing here can say where an action leads.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.core.schedules import ByVisits, Clock
from jaxmarl_minimax.learners.tabular.player import Transition

NOISY = 0  # in place of the checksum of a joint action that has had different outcomes
_LEAST_SCALE = 2
_PERIOD, _SAMPLE = 1024, 128  # after the first period, so many steps of each are tallied
_FIRST_IMPATIENCE, _IMPATIENT_VISITS = 0.05, 100


class Tally(NamedTuple):
    """Counts of sampled steps, of those that ended a game, and of those by noisy joint actions.

    `returns` counts steps to a state with no higher a number, as every loop must have.
    `offset` is the number nearest to 0 in the range of the rewards, so no outlier can move it.
    """

    steps: Int[Array, ""]
    endings: Int[Array, ""]
    noisy: Int[Array, ""]
    returns: Int[Array, ""]
    offset: Float[Array, ""]
    mean_reward: Float[Array, ""]

    @classmethod
    def empty(cls) -> "Tally":
        return cls._make([*(jnp.int32(0) for _ in range(4)), jnp.zeros(()), jnp.zeros(())])

    def with_step(self, transition: Transition, noisy: Bool[Array, ""], clock: Clock) -> "Tally":
        sampled = (self.steps < _PERIOD) | ((clock.step & (_PERIOD - 1)) < _SAMPLE)
        return lax.cond(sampled, lambda: self._counting(transition, noisy), lambda: self)

    def _counting(self, transition: Transition, noisy: Bool[Array, ""]) -> "Tally":
        reward, ended = transition.reward, transition.discount == 0
        known = jnp.where(self.steps == 0, reward, self.offset)
        offset = jnp.minimum(jnp.maximum(jnp.minimum(known, reward), 0), jnp.maximum(known, reward))
        returned = ~ended & (transition.successor <= transition.state)
        counts = self.steps + 1, self.endings + ended, self.noisy + noisy, self.returns + returned
        mean = self.mean_reward + (reward - self.mean_reward) / counts[0].astype(reward.dtype)
        return Tally(*counts, offset, mean)

    def may_stall(self, discount: Float[Array, ""]) -> Bool[Array, ""]:
        """Whether play may go round in a loop, and lose little by it."""
        return (self.returns > 0) & (discount > 1 - _FIRST_IMPATIENCE)

    def typical_value(self, discount: Float[Array, ""]) -> Float[Array, ""]:
        """What a state is worth if every step pays the mean reward, up to twice `offset`."""
        limit = 2 * jnp.abs(self.offset)
        reward = jnp.clip(self.mean_reward, -limit, limit)
        horizons = self._horizons(discount)
        steps = self.steps.astype(discount.dtype)
        return reward * jnp.where(horizons > 0, steps / horizons, 0)

    def step_size(self, discount: Float[Array, ""]) -> ByVisits:
        """Like `ByVisits.suited_to`, but only noisy steps count: the others forget at once."""
        horizon = self.noisy.astype(discount.dtype) / jnp.maximum(self._horizons(discount), 1)
        return ByVisits(_LEAST_SCALE + horizon / 2)

    def _horizons(self, discount: Float[Array, ""]) -> Float[Array, ""]:
        """How many games there would have been, if the discount were a chance of going on."""
        passing = (self.steps - self.endings).astype(discount.dtype)
        return self.endings.astype(discount.dtype) + passing * (1 - discount)


def checksum_after(
    checksum: Int[Array, ""], visits: Int[Array, ""], transition: Transition
) -> Int[Array, ""]:
    """A checksum of a joint action's outcome while that has always been the same; then `NOISY`."""
    successor = jnp.where(transition.discount == 0, -1, transition.successor)
    reward = lax.bitcast_convert_type(jnp.float32(transition.reward), jnp.int32)
    found = (successor + 2) * jnp.int32(0x61C88647) + reward
    return jnp.where((visits == 0) | (found == checksum), found, NOISY)


def highest_discount(visits: Int[Array, ""]) -> Float[Array, ""]:
    """It rises to 1 with visits. Near discount 1, a loop would keep any value that it was given."""
    return 1 - _FIRST_IMPATIENCE / (1 + visits.astype(jnp.float32) / _IMPATIENT_VISITS) ** 2


def imputed(q: Float[Array, "A B"], tried: Bool[Array, "A B"]) -> Float[Array, "A B"]:
    """Each untried payoff as the mean of the tried ones, plus its row's and its column's effect.

    An untried action is then a blend of the others: as risky as they are, whatever their offset.
    """
    wide, counts = jnp.float64(q), jnp.float64(tried)
    mean = (wide * counts).sum() / counts.sum()
    excess = (wide - mean) * counts
    rows, cols = (excess.sum(axis) / (counts.sum(axis) + 1) for axis in (1, 0))
    return jnp.where(tried, q, (mean + rows[:, None] + cols[None, :]).astype(q.dtype))
