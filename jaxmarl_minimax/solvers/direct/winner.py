"""Who ends with the larger total, in a game that pays rewards along the way."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.sparse import csgraph

from jaxmarl_minimax.solvers.bellman import Game
from jaxmarl_minimax.solvers.direct.process import outcome_probabilities

_MOST_TOTALS = 10_000
_FEW_TERMS = 2**18  # a step with no more is taken however many totals there are
_MOST_TERMS = 10**8  # over all steps
_MOST_STEPS = 20_000
_MOST_SAMPLED_STEPS = 10**6
_MOST_SAMPLED_MOVES = 10**9
_DENOMINATORS = np.arange(1, 1001)


class Chances(NamedTuple):
    win: float
    loss: float
    exact: bool


class _Moves(NamedTuple):
    """The outcomes that play can have, in order of their states. The end is state S."""

    source: Int[np.ndarray, "N"]
    target: Int[np.ndarray, "N"]
    prob: Float[np.ndarray, "N"]
    reward: Float[np.ndarray, "N"]


def chances(
    game: Game, joint: Float[np.ndarray, "S A B"], length: float, episodes: int, seed: np.ndarray
) -> Chances:
    """Exact if the running total takes few enough values, and otherwise from sampled episodes.

    `length` is a game's expected number of steps, which rules out what would take too long.
    """
    if not np.isfinite(joint).all():
        return Chances(np.nan, np.nan, True)
    moves, initial = _deciding_moves(game, joint), np.asarray(game.initial, float)
    initial, length = initial / initial.sum(), length if np.isfinite(length) else 0
    negligible = 1e-9 if game.reward.dtype == np.float32 else 1e-12
    if length < _MOST_STEPS / 4 and (exact := _enumerated(moves, initial, negligible)):
        return exact
    if length * episodes > _MOST_SAMPLED_MOVES:
        return Chances(np.nan, np.nan, False)
    return _sampled(moves, initial, episodes, seed)


def _deciding_moves(game: Game, joint: Float[np.ndarray, "S A B"]) -> _Moves:
    """What their probabilities lack is a draw: the discount, or play that can never end."""
    end, joint = len(joint), joint / joint.sum((1, 2), keepdims=True)
    prob = joint[..., None] * outcome_probabilities(game)
    prob *= np.where(game.terminal, 1, float(game.discount))
    played = np.nonzero(prob)
    source, target = played[0], np.where(game.terminal, end, game.successor)[played]
    backward = sparse.csr_array((np.ones(len(source)), (target, source)), (end + 1, end + 1))
    deciding = np.isin(target, csgraph.breadth_first_order(backward, end, True, False))
    moves = source, target, prob[played], _in_common_units(np.asarray(game.reward)[played])
    return _Moves(*(column[deciding] for column in moves))


def _in_common_units(reward: Float[np.ndarray, "N"]) -> Float[np.ndarray, "N"]:
    """As whole numbers where they are so but for rounding, so that 0.1 + 0.2 - 0.3 is a draw."""
    wide = reward.astype(float)
    sizes = np.unique(abs(wide[wide != 0]))
    if (sizes * 8 % 1 == 0).all():
        return wide
    sizes, eps = sizes[:: len(sizes) // 1000 + 1], np.finfo(reward.dtype).eps
    # With too many digits, any number would pass for a decimal.
    decimals = [10.0**k for k in range(1, 16) if (sizes[sizes % 1 > 0] * 10.0**k * eps < 0.1).all()]
    scales = np.concatenate([decimals, _DENOMINATORS / sizes[0]])

    def whole(x: np.ndarray) -> Bool[np.ndarray, "..."]:
        return abs(x - x.round()) <= 2 * eps * abs(x)

    if not (fits := whole(scales[:, None] * sizes).all(1)).any():
        return wide
    scaled = wide * scales[fits.argmax()]
    return np.where(whole(scaled), scaled.round(), scaled)


def _enumerated(
    moves: _Moves, initial: Float[np.ndarray, "S"], negligible: float
) -> Chances | None:
    """Follow the joint distribution of the state and the running total, until play is over."""
    end = len(initial)
    rewards, kinds = np.unique(moves.reward, return_inverse=True)
    # A step leads to an arrival: a reward, and the state after it.
    arrivals, numbers = np.unique(kinds * (end + 1) + moves.target, return_inverse=True)
    kinds, targets = np.divmod(arrivals, end + 1)
    step = sparse.csr_array((moves.prob, (moves.source, numbers)), (end, len(arrivals)))
    fan_out = np.diff(step.indptr)

    mass, totals = sparse.csr_array(initial[None]), np.zeros(1)  # [total, state]
    win = loss = terms = 0
    for _ in range(_MOST_STEPS):
        if mass.sum() <= negligible:
            return Chances(win, loss, True)
        cost = fan_out[mass.indices].sum()
        if (terms := terms + cost) > _MOST_TERMS or (
            cost > _FEW_TERMS and len(totals) > _MOST_TOTALS
        ):
            break
        moved = (mass @ step).tocoo()
        total, target = _added(totals[moved.row], rewards[kinds[moved.col]]), targets[moved.col]
        win += moved.data[(target == end) & (total > 0)].sum()
        loss += moved.data[(target == end) & (total < 0)].sum()
        going = (target < end) & (moved.data > negligible / _MOST_TERMS)
        totals, rows = np.unique(total[going], return_inverse=True)
        mass = sparse.csr_array((moved.data[going], (rows, target[going])), (len(totals), end))
    return None


def _sampled(
    moves: _Moves, initial: Float[np.ndarray, "S"], episodes: int, seed: np.ndarray
) -> Chances:
    """NaN if the episodes are too long to play out."""
    rng, end = np.random.default_rng(seed), len(initial)
    sums = np.append(0, moves.prob.cumsum())
    first = np.searchsorted(moves.source, np.arange(end + 1))
    state, total = rng.choice(end, episodes, p=initial), np.zeros(episodes)
    wins = losses = played = 0
    for _ in range(_MOST_SAMPLED_STEPS):
        move = np.searchsorted(sums, sums[first[state]] + rng.random(len(state)), "right") - 1
        going = move < first[state + 1]
        state, total = moves.target[move[going]], _added(total[going], moves.reward[move[going]])
        over = state == end
        wins, losses = wins + (total[over] > 0).sum(), losses + (total[over] < 0).sum()
        state, total, played = state[~over], total[~over], played + len(move)
        if not len(state):
            return Chances(wins / episodes, losses / episodes, False)
        if played > _MOST_SAMPLED_MOVES:
            break
    return Chances(np.nan, np.nan, False)


def _added(total: Float[np.ndarray, "N"], reward: Float[np.ndarray, "N"]) -> Float[np.ndarray, "N"]:
    total = total + reward
    return np.where(abs(total) > 1e-14 * abs(reward), total, 0)
