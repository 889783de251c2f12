"""Whether large rewards cancel over the course of play, and leave less than float32 can hold.

Solving the game would take too long. Its values under pure maxmin and pure minmax play need only
NumPy, enclose the true ones and avoid penalties as those do, so they stand in for them.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.precision import ADVICE, NOISE

Bounds = Float[np.ndarray, "2 S"]  # under pure maxmin and pure minmax play
ActionBounds = Float[np.ndarray, "2 B A S"]

# The work allowed, in outcomes visited. Rounding moves a reward that is not large by under 1e-5.
_LARGE = 256
_WORK, _WORK_IF_LARGE = 10**5, 5 * 10**7
_WORK_PER_SWEEP = 5000  # NumPy's overhead
_CANCELLED = 0.01  # a total above this share of its terms keeps enough digits
_LONGEST_HORIZON = 1000
_PENALTY = 1000  # times what is at stake in its state


class _Game(NamedTuple):
    """States come last, so that sums and maxima run over long rows."""

    gain: Float[np.ndarray, "B A S"]
    loss: Float[np.ndarray, "B A S"]
    weight: Float[np.ndarray, "K B A S"]
    successor: Int[np.ndarray, "K B A S"]
    row_legal: Bool[np.ndarray, "A S"]
    col_legal: Bool[np.ndarray, "B 1 S"]

    @classmethod
    def of(cls, tables: Mapping[str, np.ndarray], discount: float, dtype: DTypeLike) -> "_Game":
        """As `dtype` would hold it."""
        reward, prob = (
            np.asarray(tables[x], dtype).T.astype(float, "C") for x in ("reward", "prob")
        )
        rows, cols = (tables[name].T.astype(bool, "C") for name in ("row_legal", "col_legal"))
        legal = rows & cols[:, None]
        prob *= legal / np.where(legal, prob.sum(0), 1)
        weight = prob * np.asarray(discount, dtype) * (tables["terminal"].T == 0)
        successor = np.where(weight > 0, tables["successor"].T, 0).astype(np.intp, "C")
        gain, loss = ((prob * x.clip(0)).sum(0) for x in (reward, -reward))
        return cls(gain, loss, weight, successor, rows, cols[:, None])

    def sweeps(self) -> Iterator[tuple[ActionBounds, Bounds]]:
        """Of the games that last for one move, two moves, and so on."""
        reward = self.gain - self.loss
        q = np.stack([reward, reward])
        while True:
            floors = np.where(self.col_legal, q[0], np.inf).min(0)
            ceilings = np.where(self.row_legal, q[1], -np.inf).max(1, keepdims=True)
            lower = np.where(self.row_legal, floors, -np.inf).max(0)
            upper = np.where(self.col_legal, ceilings, np.inf).min((0, 1))
            yield q, (values := np.stack([lower, upper]))
            q = reward + (self.weight * values.take(self.successor, 1)).sum(1)

    def reached(
        self, start: Bool[np.ndarray, "S"], played: Bool[np.ndarray, "B A S"], moves: int
    ) -> Bool[np.ndarray, "S"]:
        found, possible = start.copy(), played & (self.weight > 0)
        for _ in range(moves):
            found[self.successor[possible & found]] = True
        return found


def check_totals(tables: Mapping[str, np.ndarray], discount: float) -> None:
    """Refuse a game in which rounding moves a sum of rewards by much of what is at stake."""
    reward, initial = tables["reward"], tables["initial"]
    if not _sweeps_allowed(reward.size, min(float(reward.max()), -float(reward.min()))):
        return
    game = _Game.of(tables, discount, float)
    level, horizon = _largest_to_cancel(game, tables), 1 / max(1 - discount, 1 / _LONGEST_HORIZON)
    if not (most := _sweeps_allowed(reward.size, level)):
        return

    noise, values = NOISE * level, np.zeros((2, len(initial)))
    sweeps = enumerate(itertools.islice(game.sweeps(), most), 1)
    for moves, (q, following) in sweeps:  # noqa: B007
        values, change = following, following - values
        # How far the values have yet to fall and to rise at most.
        fall, rise = (horizon * x.max(1, keepdims=True, initial=0) for x in (-change, change))
        if np.maximum(values - fall, -values - rise).max(0).clip(0) @ initial > _CANCELLED * level:
            return
        if abs(change).max() <= noise:
            break

    narrow = _Game.of(tables, discount, np.float32)
    rounded, _ = next(itertools.islice(narrow.sweeps(), moves - 1, None))
    stakes, doubt = abs(values).max(0), noise + horizon * abs(change).max()
    stakes = np.maximum(stakes, stakes @ initial)
    sizes = np.maximum(abs(q), stakes)
    # A total of 0, such as 0.1 + 0.2 - 0.3, has no size of its own.
    smallest = abs(reward.astype(float)).min(where=abs(reward) > noise, initial=level)
    sizes = np.where(sizes > doubt, sizes + doubt, max(smallest, doubt))
    error = abs(rounded - q)
    if (blurred := error > checks.MOST_ROUNDING * sizes).any():
        played = abs(q).min(0) <= _PENALTY * (stakes + doubt)
        if (blurred := blurred & game.reached(initial > 0, played, moves)).any():
            raise ValueError(
                f"float32 cannot hold rewards of about {level:.3g} that cancel to"
                f" {q[blurred][0]:.3g}: subtract what cancels, or {ADVICE}"
            )


def _largest_to_cancel(game: _Game, tables: Mapping[str, np.ndarray]) -> float:
    """Leaving out penalties and final prizes spares most games a long search."""
    reward = tables["reward"].astype(float)
    # A reward that either side can avoid is played only to escape one that it cannot.
    unavoidable = abs(next(game.sweeps())[1]).max()
    inexact_or_followed = (reward != reward.astype(np.float32)) | (tables["terminal"] == 0)
    sizes = unavoidable, game.gain, game.loss, abs(reward) * inexact_or_followed
    within_a_move = np.minimum(game.gain, game.loss).max()
    return float(max(min(x.max() for x in sizes), within_a_move))


def _sweeps_allowed(outcomes: int, level: float) -> int:
    """0 if nothing can cancel, or if there is no time to follow a move and its sequel."""
    sweeps = (_WORK_IF_LARGE if level >= _LARGE else _WORK) // (outcomes + _WORK_PER_SWEEP)
    return sweeps if level > 0 and sweeps > 2 else 0
