"""Reward shaping that keeps a crowd loose enough for the target to pass through it.

Lengths are in units. Some terms grow with the swarm, since only a large one jams.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_FLOCK_SIZE, _JAM_SIZE = 64, 512  # smaller swarms get a term in proportion to their size
_FLOCK = 1.6, 2.2  # from the target: where the flock begins to fade, and where it ends
_EXTRA_MARGIN = 0.8  # moves, beside the target in a jam
_LANE_HALF_WIDTH = 0.25
_LANE = (-0.1, 0.1, 0.4, 0.9), (0.0, 1.0, 1.0, 0.0)  # ahead of the target, and the cost there


def near_miss(
    gap: Float[Array, "N"], distance: Float[Array, "N"], agents: int
) -> Float[Array, "N"]:
    """From 0 to 1, for a gap in moves. Near the target, a crowd needs the room to step aside."""
    closeness = jnp.maximum(1 - distance / _FLOCK[1], 0)
    margin = 1 + _EXTRA_MARGIN * min(agents / _JAM_SIZE, 1) * closeness
    return jnp.clip(1 - gap / margin, 0, 1) ** 4


def in_flock(distance: Float[Array, "N"], agents: int) -> Float[Array, "N"]:
    """The share of the flocking bonus. A small swarm would run ahead of the target with it all."""
    inner, outer = _FLOCK
    return min(agents / _FLOCK_SIZE, 1) * jnp.clip((outer - distance) / (outer - inner), 0, 1)


def in_lane(
    offset: Float[Array, "N 2"], heading: Float[Array, "2"], agents: int
) -> Float[Array, "N"]:
    """From 0 to 1, how squarely each pursuer stands in the target's way."""
    x, y = offset.T
    ahead, aside = x * heading[0] + y * heading[1], x * heading[1] - y * heading[0]
    along = jnp.interp(ahead, *map(jnp.array, _LANE))
    across = jnp.maximum(1 - jnp.abs(aside) / _LANE_HALF_WIDTH, 0)
    # A target that stands still has no heading, and so no lane.
    return min(agents / _JAM_SIZE, 1) * along * across * (heading != 0).any()


def smallness(agents: int) -> float:
    """From 1 for no pursuers, to 0 for a flock."""
    return max(1 - agents / _FLOCK_SIZE, 0)
