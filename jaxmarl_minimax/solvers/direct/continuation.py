"""A game at or near discount 1, from the solutions of ever less discounted games.

At discount 1 a policy that is maxmin in each state may stall for ever, and one that is optimal at a
discount need not come close. So each candidate is scored against a best response in the real game,
and each side keeps, state by state, the one that guarantees most.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxmarl_minimax.solvers.bellman import UNDISCOUNTED_HORIZON, Game
from jaxmarl_minimax.solvers.certificate import allowed_gap
from jaxmarl_minimax.solvers.direct.fallback import HostAnswer
from jaxmarl_minimax.solvers.direct.policy_iteration import Reply, best_reply
from jaxmarl_minimax.solvers.direct.process import Process, start_value
from jaxmarl_minimax.solvers.matrix import solve_each_legal

Legal = Bool[np.ndarray, "S _actions"]  # of either side
Policy = Float[np.ndarray, "S _actions"]
Values = Float[np.ndarray, "S"]

_LOSSES = 10.0 ** -np.arange(1, 15)  # 1 - discount
_FIRST_SCORED_LOSS = 0.005
_SLOWEST_LOSS = 1e-8  # smaller ones give slower policies, so they are tried only where needed
_NEWTON_STEPS = 100
_DAMPING = 3
_FADING = 0.7  # what shrinks by this factor from one loss to the next is taken to tend to 0

_solve_stages = jax.jit(solve_each_legal)


class Discounted(NamedTuple):
    """The solution at one discount, after `steps` of Newton's method in all.

    `sizes` are those of the payoffs at stake in each state's stage game.
    """

    values: Values
    sizes: Values
    policies: tuple[Policy, Policy]
    residual: float
    steps: int


class Guarantee:
    """One side's best policy so far, as the maximiser, and the best reply to it."""

    def __init__(self, game: Process, legal: Legal, other_legal: Legal, dtype: np.dtype) -> None:
        self._game, self._other_legal = game, other_legal
        self.policy = (legal / legal.sum(1, keepdims=True)).astype(dtype)
        zeros = np.zeros(len(legal))
        self.reply = Reply(zeros - np.inf, zeros, other_legal.argmax(1))

    def offer(self, policy: Policy) -> None:
        policy, reply = self._scored(policy)
        gain = reply.values - self.reply.values
        margin = 1e-13 * np.nan_to_num(np.minimum(reply.sizes, self.reply.sizes), posinf=0)
        better, worse = gain > margin, gain < -margin
        if better.any() and worse.any():
            policy, reply = self._scored(np.where(better[:, None], policy, self.policy))
        if better.any():
            self.policy, self.reply = policy, reply

    def _scored(self, policy: Policy) -> tuple[Policy, Reply]:
        policy = (policy / policy.sum(1, keepdims=True)).astype(self.policy.dtype)
        reply = best_reply(self._game.played(policy), self._other_legal, self.reply.choice)
        values = np.where(np.isnan(reply.values), -np.inf, reply.values)
        return policy, reply._replace(values=values)


class Proof(NamedTuple):
    """Both sides' best policies, and for each state what is at stake and how wide a gap may be."""

    row: Guarantee
    col: Guarantee
    stakes: Values
    allowed: Values
    last: Discounted


def solve_by_continuation(game: Game, tolerance: float, iterations: int) -> HostAnswer:
    """The fields of a `GameSolution`. `iterations` are those that have been spent already."""
    process = Process.of(game, game.reward)
    tolerance = max(tolerance, process.precision)
    # Policies get the benefit of their rounding only if none is found that needs no such help.
    for precision in (0, process.precision):
        row, col, stakes, allowed, last = _prove(
            game, process._replace(precision=precision), tolerance
        )
        bounds = np.array([start_value(game, x) for x in (row.reply.values, -col.reply.values)])
        if np.isfinite(bounds).all() or bounds[0] == bounds[1]:
            break

    # Outwards, by more than either float64 or the game's own type can round them.
    slack = process.precision * np.nan_to_num(abs(bounds), posinf=0)
    rounded = bounds + (slack + 1e-13 * start_value(game, stakes)) * [-1, 1]
    lower, upper = np.where(np.isnan(bounds), [-np.inf, np.inf], rounded).astype(game.reward.dtype)
    answer = {"row": row.policy, "col": col.policy, "lower": lower, "upper": upper}
    answer |= {
        "gap": upper - lower,
        "residual": last.residual,
        "iterations": iterations + last.steps,
    }
    gaps = _gaps(row.reply, col.reply)
    if not (np.isfinite(bounds).all() and start_value(game, gaps - allowed) <= 0):
        return answer
    estimate = np.minimum(np.maximum(last.values, row.reply.values), -col.reply.values)
    values, real = np.where(gaps <= allowed, estimate, np.nan), process.discounted_as(game)
    answer["q"] = real.reward + (real.moves @ values).reshape(real.reward.shape)
    return answer | {"value": start_value(game, estimate), "values": values, "converged": True}


def _prove(game: Game, undiscounted: Process, tolerance: float) -> Proof:
    """Raise the discount until the bounds meet in every state, or no longer close in."""
    real, own_loss = undiscounted.discounted_as(game), 1 - float(game.discount)
    legal, dtype = (np.asarray(game.row_legal), np.asarray(game.col_legal)), game.reward.dtype
    row, col = Guarantee(real, *legal, dtype), Guarantee(real.mirrored(), *legal[::-1], dtype)
    unit, peak = _ordinary_reward(undiscounted, legal), np.zeros(len(game.initial))
    share = float(allowed_gap(tolerance))

    found = Discounted(peak, peak, (row.policy, col.policy), np.inf, 0)
    for loss in [*_LOSSES[own_loss < _LOSSES], own_loss or _LOSSES[-1] / 10]:
        earlier, found = found, _newton(undiscounted.discounted(loss), legal, found, loss, unit)
        peak = np.maximum(peak, found.sizes)
        if loss > _FIRST_SCORED_LOSS:
            continue
        for player, side in enumerate([row, col]):
            for policy in _candidates(earlier, found, player, loss, unit):
                side.offer(policy)
        gaps, stakes = _gaps(row.reply, col.reply), _stakes(row.reply, col.reply, real)
        # In a draw by stalling the stakes vanish with the gap, so their earlier size counts too.
        peak = np.maximum(peak, stakes)
        floor = np.maximum(peak, start_value(game, peak))
        if peak.any():  # a penalty beside a remote prize may be all that `unit` has seen
            typical = np.median(peak[peak > 0])  # nested, these calls take mypy half a minute
            limit = np.maximum(floor, typical)
            unit = np.minimum(unit, limit)
        allowed = share * np.maximum(stakes, floor.clip(1e-6 * unit, unit))
        if (gaps <= tolerance * np.maximum(stakes, start_value(game, stakes))).all():
            break
        if loss <= _SLOWEST_LOSS and (gaps <= allowed / 4).all():
            break
    return Proof(row, col, stakes, allowed, found)


def _ordinary_reward(game: Process, legal: tuple[Legal, Legal]) -> Values:
    """The smallest reward, times each state's best chance of reaching any."""
    paid = game.reward.reshape(len(game.reward), -1) != 0
    if not paid.any():
        return np.ones(len(paid))
    moves = game.moves.multiply(~paid.reshape(-1, 1)).tocsr()
    ending = np.where(paid, 1, game.ending.reshape(paid.shape))
    search = game._replace(reward=-1.0 * paid, ending=ending, moves=moves, largest_reward=1)
    joint = (legal[0][:, :, None] & legal[1][:, None, :]).reshape(paid.shape)
    chance = -best_reply(search, joint, (paid + 1.0 * joint).argmax(1)).values
    return abs(game.reward[game.reward != 0]).min() * np.where(chance > 0, chance, 1)


def _candidates(
    earlier: Discounted, found: Discounted, player: int, loss: float, unit: Values
) -> Iterator[Policy]:
    """Policies to try for one side, given the solutions at `loss` and at ten times as much."""
    policy, before, sign = found.policies[player], earlier.policies[player], 1 - 2 * player
    yield policy
    fading = (policy > 0) & (policy < np.minimum(_FADING * before, 0.05))
    # A side that is not winning is content to stall, so its rare actions are only leaks
    # (Thuijsman and Vrieze 1992).
    winning = sign * found.values > np.maximum(_FADING * sign * earlier.values, 1e-12 * unit)
    if (leaks := (fading | (policy < loss)) & (policy > 0) & ~winning[:, None]).any():
        yield np.where(leaks, 0, policy)
    bounded = _FADING * abs(found.values).max() <= abs(earlier.values).max()
    if loss < _SLOWEST_LOSS and bounded and fading.any():
        # Probabilities fall as powers of the loss (Bewley and Kohlberg 1976). Follow them further
        # than float64 could.
        trend = np.divide(policy, before, np.ones_like(policy), where=fading)
        further = policy * trend ** (4 * np.log10(_SLOWEST_LOSS / loss))
        yield further
        if leaks.any():
            yield np.where(leaks, 0, further)


def _newton(
    game: Process, legal: tuple[Legal, Legal], start: Discounted, loss: float, unit: Values
) -> Discounted:
    """The best iterate of a damped Newton's method. Errors far below `unit` do not count."""
    values, best, least, stale = start.values, start, np.inf, 0
    for step in range(1, _NEWTON_STEPS + 1):
        advantage = game.advantages(values)
        with jax.enable_x64(True):
            stages = jax.device_get(_solve_stages(advantage, *legal))
        chain = game.played(stages.row).played(stages.col)
        sizes = np.maximum(abs(chain.reward) + chain.moves @ abs(values) + abs(values), unit)
        error, stale = (abs(stages.value) / sizes).max(), stale + 1
        if error < least:
            policies = stages.row, stages.col
            played = abs(values) + np.maximum(
                _met(stages.row, advantage), _met(stages.col, advantage.swapaxes(1, 2))
            )
            best = Discounted(values, played, policies, abs(stages.value).max(), step)
            least, stale = error, 0
        if not error > max(loss**2 / 100, 1e-15) or (
            least < 1e-8 and stale >= (4 if least < 1e-11 else 10)
        ):
            break
        # Full steps overshoot, so look less far ahead while the residual is large.
        damped = chain._replace(reward=stages.value).discounted(1 / (1 + 1 / (_DAMPING * error)))
        values = values + damped.totals().values
    return best._replace(steps=start.steps + step)


def _met(policy: Policy, advantage: Float[np.ndarray, "S actions replies"]) -> Values:
    """The size of the payoffs that `policy` meets against a reply that ties for the best."""
    mean, size = ((policy[:, :, None] * x).sum(1) for x in (advantage, abs(advantage)))
    return size.max(1, where=abs(mean) <= 1e-3 * size, initial=0)


def _gaps(row: Reply, col: Reply) -> Values:
    return np.where(row.values == -col.values, 0, -col.values - row.values)


def _stakes(row: Reply, col: Reply, game: Process) -> Values:
    """The rewards that play meets from each state, or 0 where a bound is infinite."""
    # Rewards that cancel over a very long game do not excuse a wide gap.
    most = np.minimum(abs(row.values), abs(col.values)) + UNDISCOUNTED_HORIZON * game.largest_reward
    stakes = np.minimum(np.maximum(row.sizes, col.sizes), most)
    return np.where(np.isfinite(row.values + col.values), stakes, 0)
