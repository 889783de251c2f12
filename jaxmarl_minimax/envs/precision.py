"""Whether float32 tables would still hold the game that was given."""

import numpy as np
from jaxtyping import Bool, Float

from jaxmarl_minimax import checks

ADVICE = "use 64-bit mode, with jax.enable_x64(True) or JAX_ENABLE_X64=1"

_ERASED = 0.05  # the share of a difference, or of the horizon, that rounding must not reach
_NOISE = 1e-14  # relative differences below this are float64's own rounding


def check_rewards(
    reward: Float[np.ndarray, "S A B K"],
    prob: Float[np.ndarray, "S A B K"],
    legal: Bool[np.ndarray, "S A B"],
) -> None:
    """Refuse rewards that are too small for float32, or whose differences it would blur."""
    narrow = reward.astype(np.float32)
    size = max(-float(reward.min()), float(reward.max()))
    if 0 < size < float(np.finfo(np.float32).tiny):
        raise ValueError(f"float32 cannot hold rewards as small as {size:.3g}: {ADVICE}")
    if np.array_equal(narrow, reward):
        return
    mean, error = (np.einsum("sabk,sabk->sab", prob, x, dtype=float) for x in (reward, narrow))
    error -= mean
    spread = _range(mean, legal, None)
    blurred = spread > _NOISE * size and _range(error, legal, None) > checks.MOST_ROUNDING * spread

    # A penalty may be what makes the range large. Then look at the actions worth playing.
    floors = np.where(legal.any(2), mean.min(2, where=legal, initial=np.inf), -np.inf)
    ceilings = np.where(legal.any(1), mean.max(1, where=legal, initial=-np.inf), np.inf)
    rows = mean.max(2, where=legal, initial=-np.inf) >= floors.max(1, keepdims=True)
    cols = mean.min(1, where=legal, initial=np.inf) <= ceilings.min(1, keepdims=True)
    worthy = legal & rows[:, :, None] & cols[:, None, :]
    if not blurred:
        spreads, errors = (_range(x, worthy, (1, 2)) for x in (mean, error))
        real = spreads > _NOISE * abs(mean).max((1, 2), where=worthy, initial=0)
        spread = spreads.max()
        blurred = errors.max(where=real, initial=0) > _ERASED * spread
    if blurred:
        level = abs(mean).max(where=worthy, initial=0)
        raise ValueError(
            f"float32 cannot hold rewards of about {level:.3g} that differ by {spread:.3g} at most:"
            f" subtract what they have in common, or {ADVICE}"
        )


def check_discount(discount: float) -> None:
    """For a game that pays as it goes, whose values are in proportion to 1 / (1 - discount)."""
    if abs(float(np.float32(discount)) - discount) > _ERASED * (1 - discount):
        raise ValueError(f"float32 cannot hold a discount as close to 1 as {discount}: {ADVICE}")


def _range(
    table: Float[np.ndarray, "S A B"],
    where: Bool[np.ndarray, "S A B"],
    axis: tuple[int, ...] | None,
) -> np.ndarray:
    return table.max(axis, where=where, initial=-np.inf) - table.min(
        axis, where=where, initial=np.inf
    )
