"""Paths for the pursuit's target, as functions of the distance that it has travelled."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

_ANGLES, _PIECE = np.linspace(0, 2 * np.pi, 513, retstep=True)
_MIDDLES = _ANGLES[1:] - _PIECE / 2
_EIGHT_LENGTHS = np.pad(_PIECE * np.hypot(np.cos(_MIDDLES), np.cos(2 * _MIDDLES)).cumsum(), (1, 0))


def circle(travelled: Float[Array, ""]) -> Float[Array, "2"]:
    """Radius 1, about the origin."""
    return jnp.stack([jnp.cos(travelled), jnp.sin(travelled)])


def eight(travelled: Float[Array, ""]) -> Float[Array, "2"]:
    """Gerono's figure of eight, 2 wide and 1 high, at a steady speed."""
    angle = jnp.interp(travelled % _EIGHT_LENGTHS[-1], _EIGHT_LENGTHS, _ANGLES)
    return jnp.stack([jnp.sin(angle), jnp.sin(2 * angle) / 2])


# Each path, and the length of its lap.
PATHS = {"circle": (circle, 2 * np.pi), "eight": (eight, float(_EIGHT_LENGTHS[-1]))}

_OUTLINE_PIECES = 256
OUTLINE_ERROR = 1e-3  # no path strays further than this from its outline


def outline(name: str) -> Float[Array, "T 2"]:
    """A whole lap, as the ends of short straight pieces."""
    path, lap = PATHS[name]
    return jax.vmap(path)(lap / _OUTLINE_PIECES * jnp.arange(_OUTLINE_PIECES + 1))
