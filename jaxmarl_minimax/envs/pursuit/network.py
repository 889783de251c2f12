"""The pursuit's own Q-networks, one for each sensor. They see lengths as in the default task."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, PyTree

from jaxmarl_minimax.core.networks import MLP, product
from jaxmarl_minimax.envs.pursuit.moves import MOVES

_HARMONICS = 3
# Where each length's logarithm turns linear: the default collision radius, and a typical field.
_OFFSET_SCALE, _FIELD_SCALE = 0.1, 3.0
_STEP = 0.05  # the default speed


class Compass(nn.Module):
    """A pursuer's Q-values, which turn and flip as its four numbers do.

    An MLP sees only what turning or flipping the plane leaves alone: the lengths of the offset and
    the field, on a log scale, and the angle between them. It gives the value of staying, and the
    value of moving as a short Fourier series in the move's angle from the offset. So each
    transition trains it for every direction at once.
    """

    hidden: tuple[int, ...] = (32, 32)

    @nn.compact
    def __call__(self, observations: Float[Array, "batch 4"]) -> Float[Array, "batch 9"]:
        distance, out_x, out_y = _polar(observations[:, 0], observations[:, 1])
        strength, field_x, field_y = _polar(observations[:, 2], observations[:, 3])
        along, across = out_x * field_x + out_y * field_y, out_x * field_y - out_y * field_x
        far, crowded = jnp.log1p(distance / _OFFSET_SCALE), jnp.log1p(strength / _FIELD_SCALE)
        invariants = [far - 1, crowded - 1, crowded * along, crowded * jnp.abs(across)]
        terms = MLP(self.hidden, 2 + 2 * _HARMONICS)(jnp.stack(invariants).T).T

        # Turn each harmonic from the offset's frame into the plane's.
        side = jnp.where(across < 0, -1, 1)
        turned, cos, sin = [terms[0], terms[1]], out_x, out_y
        for k in range(1, _HARMONICS + 1):
            even, odd = terms[2 * k], terms[2 * k + 1] * side
            turned += [even * cos - odd * sin, even * sin + odd * cos]
            cos, sin = cos * out_x - sin * out_y, cos * out_y + sin * out_x
        return product(jnp.asarray(_fourier_basis(), terms.dtype), jnp.stack(turned)).T


class Lookahead(nn.Module):
    """A pursuer's Q-values from its ranges. One small MLP values each of the nine moves in turn.

    It sees the gap that the move leaves, the gaps on either side and behind, and where the move
    lands from the target's next place. None of that changes as the plane is turned or flipped. Its
    inputs level off with distance, so it acts sensibly from further away than it ever trained.
    """

    hidden: tuple[int, ...] = (32, 32)

    def apply_to_actions(
        self, params: PyTree, observations: Float[Array, "batch 14"], actions: Int[Array, "batch"]
    ) -> Float[Array, "batch"]:
        """Each row's value of its one action, at a ninth of the MLP's cost."""
        return jnp.ravel(self.apply(params, observations, actions))  # type: ignore[arg-type]

    @nn.compact
    def __call__(
        self, observations: Float[Array, "batch 14"], actions: Int[Array, "batch"] | None = None
    ) -> Float[Array, "batch moves"]:
        seen = observations.T / _STEP
        (x, y, drift_x, drift_y, target_gap), gaps = jnp.split(seen[:5], 5), seen[5:]
        move_x, move_y = jnp.array(MOVES, seen.dtype).T[:, :, None]
        radius = jnp.sqrt(x * x + y * y) - target_gap
        x, y = x - drift_x + move_x, y - drift_y + move_y
        distance = jnp.sqrt(x * x + y * y)
        target_gaps = distance - radius
        tightest = jnp.minimum(gaps, target_gaps)

        # Left and right of a move are told apart by the side that the target is on.
        across = move_x * y - move_y * x
        side = jnp.where(across < 0, -1, 1)

        def beside(eighths: int) -> Float[Array, "9 batch"]:
            """The gap of the move that is this far round. Staying has its own."""
            left, right = (jnp.roll(gaps[1:], x, 0) for x in (eighths, -eighths))
            return jnp.concatenate([gaps[:1], jnp.where(side[1:] > 0, left, right)])

        ahead, aside = x * drift_x + y * drift_y, jnp.abs(x * drift_y - y * drift_x)
        best = tightest.max(0, keepdims=True)
        wide = gaps, gaps[:1], best, *map(beside, (-2, -1, 1, 2, 4))
        features = [
            *(x / 2 - 1 for x in wide),
            *(jnp.clip(2 - 2 * x, 0, 3) for x in (gaps, gaps[:1], target_gaps, best)),
            *(jnp.clip(1 - 30 * x, 0, 2) for x in (gaps, target_gaps)),  # about to touch
            distance - distance[:1],
            8 / (jnp.abs(target_gaps) + 4) - 1,
            40 / (distance[:1] + 20) - 1,
            2.5 * ahead / (distance + 1),
            2.5 * (move_x * drift_x + move_y * drift_y),
            2.5 * side * (move_x * drift_y - move_y * drift_x),
            move_x * move_x + move_y * move_y - 1,
            jnp.clip(distance[:1] / 10 - 4.5, -1, 1),  # beyond the flock
            jnp.where(ahead > 0, jnp.maximum(2 - aside, 0), 0),  # in the target's way
        ]
        features = [jnp.broadcast_to(x, gaps.shape) for x in features]
        if actions is not None:
            chosen = actions[None] == jnp.arange(len(MOVES))[:, None]
            features = [jnp.where(chosen, x, 0).sum(0) for x in features]
        rows = jnp.stack([x.ravel() for x in features])
        values = MLP(self.hidden, 1)(rows.T).reshape(-1, len(observations))
        slope = self.param("slope", nn.initializers.ones, (), float)
        return (values - slope * _STEP * distance[:1]).T


def _polar(x: Float[Array, "batch"], y: Float[Array, "batch"]) -> tuple[Array, Array, Array]:
    """Length and direction. The zero vector points along x."""
    x = x + 1e-15
    length = jnp.sqrt(x * x + y * y)
    return length, x / length, y / length


def _fourier_basis() -> Float[np.ndarray, "9 terms"]:
    """Over the actions: a constant, staying, and then each harmonic's cosine and sine."""
    moves = np.array(MOVES) @ [1, 1j]
    waves = [part(moves**k) for k in range(1, _HARMONICS + 1) for part in (np.real, np.imag)]
    return np.array([np.ones(len(moves)), moves == 0, *waves]).T
