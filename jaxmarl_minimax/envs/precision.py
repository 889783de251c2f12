"""Whether float32 tables would still hold the game that was given."""

import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxmarl_minimax.core import checks

ADVICE = "use 64-bit mode, with jax.enable_x64(True) or JAX_ENABLE_X64=1"
NOISE = 2e-15  # relative differences below this are float64's own rounding

_NEAR = 1e-3  # rewards whose relative difference is larger keep it well enough
_DECADES_APART = 5  # differences with nothing between them on this scale are of two kinds
_MOST_HORIZON_ERROR = 0.01


def check_rewards(
    reward: Shaped[np.ndarray, "S A B K"],
    prob: Shaped[np.ndarray, "S A B K"],
    legal: Bool[np.ndarray, "S A B"],
    initial: Shaped[np.ndarray, "S"],
) -> None:
    """Refuse rewards that are too small for float32, or whose differences it would blur."""
    narrow = reward.astype(np.float32)
    largest = max(-float(reward.min()), float(reward.max()))
    if 0 < largest < float(np.finfo(np.float32).tiny):
        raise ValueError(f"float32 cannot hold rewards as small as {largest:.3g}: {ADVICE}")
    if np.array_equal(narrow, reward):
        return
    mean, error, size = (
        np.einsum("sabk,sabk->sab", prob, x, dtype=float) for x in (reward, narrow, abs(reward))
    )
    error -= mean
    noise, spread = NOISE * size, _range(mean, legal, None)
    lost = _range(error, legal, None) > checks.MOST_ROUNDING * spread
    if lost and spread > noise[legal].max():
        raise _blurred(abs(mean[legal]).max(), float(spread))

    # A penalty or another state may be what makes the range large. So look at the rewards that
    # compete in each state: those near its pure maxmin.
    floors = np.where(legal.any(2), mean.min(2, where=legal, initial=np.inf), -np.inf)
    centre = floors.max(1)[:, None, None]
    distance = abs(mean - centre)
    near, distinct = legal & (distance <= _NEAR * abs(centre)), legal & (distance > noise)
    spreads = distance.max((1, 2), where=near & distinct, initial=0)
    errors = _range(error, near, (1, 2))
    if not (suspects := (errors > checks.MOST_ROUNDING * spreads) & (spreads > 0)).any():
        return
    ordinary = _largest_of_its_kind(spreads[suspects], distance[distinct])
    blurred = np.flatnonzero(suspects)[errors[suspects] > checks.MOST_ROUNDING * ordinary]
    # A few such states, which play need not even reach, are how a trap is written.
    if initial[blurred].any() or 2 * len(blurred) > np.count_nonzero(distinct.any((1, 2))):
        raise _blurred(centre[blurred[0]].item(), spreads[blurred[0]])


def check_discount(discount: float) -> None:
    """For a game whose values depend on 1 / (1 - discount)."""
    if abs(float(np.float32(discount)) - discount) > _MOST_HORIZON_ERROR * (1 - discount):
        raise ValueError(f"float32 cannot hold a discount as close to 1 as {discount}: {ADVICE}")


def _largest_of_its_kind(
    chosen: Float[np.ndarray, "N"], differences: Float[np.ndarray, "M"]
) -> Float[np.ndarray, "N"]:
    """For each of `chosen`, the largest of `differences` that no wide gap parts it from."""
    ordered = np.sort(differences)
    last = ordered[np.append(np.diff(np.log10(ordered)) > _DECADES_APART, True)]
    return last[np.searchsorted(last, chosen)]


def _blurred(level: float, spread: float) -> ValueError:
    return ValueError(
        f"float32 cannot hold rewards of about {level:.3g} that differ by only {spread:.3g}:"
        f" subtract what they have in common, or {ADVICE}"
    )


def _range(
    table: Float[np.ndarray, "S A B"],
    where: Bool[np.ndarray, "S A B"],
    axis: tuple[int, ...] | None,
) -> np.floating | Float[np.ndarray, "S"]:
    highest = table.max(axis, where=where, initial=-np.inf)
    return highest - table.min(axis, where=where, initial=np.inf)
