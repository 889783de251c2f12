"""Pursuers that do not learn, as baselines for those that do. Each sees what a learner sees."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, PyTree

from jaxmarl_minimax.core.pytree import Number, frozen
from jaxmarl_minimax.envs.pursuit.disturbances import most
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.neighbours import lengths

Gains = tuple[float, ...] | Float[Array | np.ndarray, "gains"]

# The gains by swarm size, and the caution, from scripts/tune_scripted.py.
FIELD_GAINS = {
    8: (0.0208, 0.00896, 0.0834, 0.35, 2.16, 1.1),
    16: (0.0113, 0.0078, 0.0828, 1, 2, 1),
    32: (0.0121, 0.0088, 0.1004, 1, 2, 1),
    64: (0.0303, 0.0099, 0.1626, 1, 2, 1),
}
FIELD_CAUTION = 0.7, 0.56, 1.33, 0.7
RANGES_GAINS = {
    8: (1.57, 1.63, 3.18, 0.861, 121.0, 0.0394, 0.233),
    64: (0.948, 3.47, 5.09, 0.887, 111.0, 0.0267, 0.997),
    256: (1.37, 3.56, 2.57, 0.893, 88.0, 0.0242, 1.23),
}
RANGES_CAUTION = 1.0, 1.5, 1.5, 0.1
_BERTH = 1.5  # moves
_LEAST_SHARE = 0.85  # large bodies need lengths nearly in proportion to them


@frozen
class FieldScript:
    """Attraction and repulsion. With u the offset and f the field, over `scale`, the force is

        (keep_off / |u|^steepness - |u|^pull) u / |u| - repulsion |f|^push f / |f|

    A pursuer takes the move that is most in line with it, or stays if no move has a component
    above `slack`. `gains` are keep_off, repulsion, slack, pull, steepness and push.
    """

    gains: Gains
    scale: Float[Array, "4"]

    @classmethod
    def tuned_for(
        cls, env: PyTree, gains: Gains | None = None, caution: Gains = FIELD_CAUTION
    ) -> "FieldScript":
        """Its lengths follow a body's clearance: its radius, a move or so, and a margin."""
        usual = type(env).collision_radius + _BERTH * type(env).speed
        length = (env.collision_radius + _BERTH * env.speed + _margin(env, caution)) / usual
        length = jnp.maximum(
            length, _LEAST_SHARE * env.collision_radius / type(env).collision_radius
        )
        length, charge = (jnp.where(x > 0, x, 1) for x in (length, env.charge))
        scale = jnp.stack([length, length, charge / length**2, charge / length**2])
        return cls(_interpolated(FIELD_GAINS, env.agents) if gains is None else gains, scale)

    def __call__(self, observations: Float[Array, "*batch 4"]) -> Int[Array, "*batch"]:
        keep_off, repulsion, slack, pull, steepness, push = self.gains
        x, y, field_x, field_y = (observations[..., i] / self.scale[i] for i in range(4))
        far = jnp.maximum(jnp.sqrt(x * x + y * y), 1e-3)
        strong = jnp.maximum(jnp.sqrt(field_x * field_x + field_y * field_y), 1e-6)
        outward = (keep_off / far**steepness - far**pull) / far
        away = repulsion * strong ** (push - 1)
        force_x, force_y = outward * x - away * field_x, outward * y - away * field_y
        along = [force_x * move_x + force_y * move_y for move_x, move_y in MOVES[1:]]
        return jnp.stack([jnp.full_like(x, slack), *along]).argmax(0)


@frozen
class RangesScript:
    """The move of least cost, with lengths counted in moves.

    The cost is the distance to the target's next place; plus a spring, stiffness (clearance -
    gap)², on the gap to the nearest body, and another on that to the target; plus `veto` for each
    move's length by which a gap could close within the step; plus `effort` for moving, less `drift`
    for moving with the target. `gains` are stiffness, clearance, the same two for the target, veto,
    effort and drift.
    """

    gains: Gains
    speed: Number
    collision_radius: Number
    margin: Number

    @classmethod
    def tuned_for(
        cls, env: PyTree, gains: Gains | None = None, caution: Gains = RANGES_CAUTION
    ) -> "RangesScript":
        gains = _interpolated(RANGES_GAINS, env.agents) if gains is None else gains
        return cls(gains, env.speed, env.collision_radius, _margin(env, caution))

    def __call__(self, observations: Float[Array, "*batch 14"]) -> Int[Array, "*batch"]:
        stiffness, clearance, target_stiffness, target_clearance, veto, effort, drift = self.gains
        seen = jnp.moveaxis(observations, -1, 0) / self.speed
        (x, y, drift_x, drift_y), gaps = seen[:4], seen[5:] - self.margin / self.speed
        costs = []
        for (move_x, move_y), gap in zip(MOVES, gaps, strict=True):
            distance = lengths(jnp.stack([x - drift_x + move_x, y - drift_y + move_y], -1))
            target_gap = distance - (self.collision_radius + self.margin) / self.speed
            costs.append(
                distance
                + stiffness * jnp.maximum(clearance - gap, 0) ** 2
                + target_stiffness * jnp.maximum(target_clearance - target_gap, 0) ** 2
                + veto * (jnp.maximum(1 - gap, 0) + jnp.maximum(0.1 - target_gap, 0) * 10)
                + effort * (move_x != 0 or move_y != 0)
                - drift * (move_x * drift_x + move_y * drift_y)
            )
        return jnp.stack(costs).argmin(0)


def _interpolated(by_size: Mapping[int, tuple[float, ...]], agents: int) -> tuple[float, ...]:
    sizes, columns = np.log(list(by_size)), np.log(list(by_size.values())).T
    return tuple(np.exp(np.interp(np.log(agents), sizes, x)).item() for x in columns)


def _margin(env: PyTree, caution: Gains) -> Number:
    """The extra distance to keep, for late senses, each kind of noise, and obstacles."""
    late, blurred, shaken, blocked = caution
    moves = late * most(env.latency) + blocked * (most(env.obstacles) > 0)
    noise = blurred * most(env.sensor_noise), shaken * most(env.motion_noise)
    return moves * env.speed + jnp.hypot(*noise)
