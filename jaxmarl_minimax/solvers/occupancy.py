"""A pair of policies' payoff from the start, by pushing probability forward along their play.

Only the states that play reaches are read, once each, into a sparse Markov chain. Gauss-Seidel
sweeps with Anderson's acceleration then move the mass. Such scalar loops suit only a CPU.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxmarl_minimax.kernels import Index, array_kernel, read, write
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.bellman import Backup, Game

_BACKUPS_WORTH = 64  # the work after which play is better left to backups
_UNLISTED = -1


class Flow(NamedTuple):
    """Discounted probability that has yet to move, and what the rest has paid.

    The payoff is `paid` plus the value of `mass`, which stays so in any affine mix of flows.
    """

    mass: Float[Array, "S"]
    paid: Float[Array, "F"]
    stakes: Float[Array, "F"]  # the same, without signs


class Chain(NamedTuple):
    """A state's successors and their weights are entries `first` to `last`, once it is listed.

    `place` is where each state was last entered as a successor, so that none is entered twice.
    """

    first: Int[Array, "S"]
    last: Int[Array, "S"]
    reward: Float[Array, "S F"]
    stakes: Float[Array, "S F"]
    repeats: Float[Array, "S"]  # the discounted number of steps until play leaves the state
    place: Int[Array, "S"]
    successor: Int[Array, "entries"]
    weight: Float[Array, "entries"]
    used: Index

    @classmethod
    def blank(cls, states: int, entries: int, count: int) -> "Chain":
        first, last, place = (jnp.full(states, _UNLISTED, jnp.int32) for _ in range(3))
        reward, stakes = (jnp.zeros((states, count), jnp.float64) for _ in range(2))
        repeats = jnp.zeros(states, jnp.float64)
        successor, weight = jnp.zeros(entries, jnp.int32), jnp.zeros(entries, jnp.float64)
        return cls(first, last, reward, stakes, repeats, place, successor, weight, jnp.int32(0))

    def never_pays(self, initial: Float[Array, "S"]) -> Bool[Array, "F"]:
        """Whether all the states that play reaches are listed, and none has such a reward.

        No relative error bound could show that a payoff is 0.
        """
        reached = (initial > 0) | (self.place != _UNLISTED)
        return ~(reached & (self.first == _UNLISTED)).any() & (self.stakes == 0).all(0)


class _Search(NamedTuple):
    flow: Flow
    earlier: tuple[Flow, Flow]
    chain: Chain
    work: Int[Array, ""]


@array_kernel
def payoff_between(
    game: Game,
    backup: Backup,
    row: Float[Array, "S A"],
    col: Float[Array, "S B"],
    lower: Float[Array, "S"],
    upper: Float[Array, "S"],
    tolerance: ArrayLike,
) -> Float[Array, ""]:
    """The payoff, given bounds on each state's; or NaN, if that would take too long."""
    # The smaller bound, since one side's huge penalty says nothing of the pair's play.
    at_stake = bellman.start_value(game, jnp.float64(jnp.minimum(jnp.abs(lower), jnp.abs(upper))))
    backup = backup._replace(reward=backup.reward[..., None])
    return _pushed(game, backup, row, col, lower[None], upper[None], at_stake[None], tolerance)[0]


@array_kernel
def payoffs(
    game: Game,
    backup: Backup,
    rewards: Sequence[Float[Array, "A B S"]],
    tolerance: ArrayLike,
    row: Float[Array, "S A"],
    col: Float[Array, "S B"],
) -> Float[Array, "F"]:
    """The payoff under each of these rewards, or NaN. At discount 1, there must be no cycles."""
    horizon = jnp.where(game.discount < 1, bellman.horizon_of(game), len(row))
    largest = horizon * jnp.stack([jnp.abs(x).max() for x in rewards])
    bound = jnp.broadcast_to(largest[:, None], (len(rewards), len(row)))
    backup = backup._replace(reward=jnp.stack(rewards, -1))
    return _pushed(game, backup, row, col, -bound, bound, jnp.zeros_like(largest), tolerance)


def _pushed(
    game: Game,
    backup: Backup,
    row: Float[Array, "S A"],
    col: Float[Array, "S B"],
    lower: Float[Array, "F S"],
    upper: Float[Array, "F S"],
    at_stake: Float[Array, "F"],
    tolerance: ArrayLike,
) -> Float[Array, "F"]:
    """F payoffs from one flow. Their rewards lie along an extra, last axis of `backup.reward`.

    Mass that has yet to move is valued halfway between the bounds, which bounds the error. That may
    be `tolerance` times the sum of the rewards' sizes, or times `at_stake` if it is larger.
    """
    row, col, states = bellman.normalised(row), bellman.normalised(col), len(row)
    middle, doubt = jnp.float64(lower) / 2 + upper / 2, jnp.abs(jnp.float64(upper) - lower) / 2

    def remaining(mass: Float[Array, "S"], values: Float[Array, "F S"]) -> Float[Array, "F"]:
        return jnp.where(mass[None] != 0, mass[None] * values, 0).sum(1)

    def doubts(chain: Chain) -> Float[Array, "F S"]:
        return jnp.where(chain.never_pays(game.initial)[:, None], 0, doubt)

    def error(flow: Flow, doubt: Float[Array, "F S"]) -> Float[Array, "F"]:
        return remaining(jnp.abs(flow.mass), doubt)

    def allowed(flow: Flow) -> Float[Array, "F"]:
        stakes = flow.stakes + remaining(flow.mass, jnp.abs(middle))
        return jnp.maximum(stakes, at_stake) * tolerance

    def excess(search: _Search) -> Float[Array, "F"]:
        return error(search.flow, doubts(search.chain)) - allowed(search.flow)

    def unsettled(search: _Search) -> Bool[Array, ""]:
        affordable = search.work < jnp.int64(_BACKUPS_WORTH * backup.weight.size)
        return affordable & (excess(search) > 0).any()

    def sweep(search: _Search) -> _Search:
        flow, earlier, chain, work = search
        doubt = doubts(chain)
        urgency = jnp.where(doubt > 0, doubt * (2 * states / allowed(flow))[:, None], 0).max(0)

        def visit(state: Index, loop: tuple[Flow, Chain, Array]) -> tuple[Flow, Chain, Array]:
            def move() -> tuple[Flow, Chain, Array]:
                flow, known, work = loop
                unlisted = read(known.first, state) == _UNLISTED
                chain = lax.cond(
                    unlisted, lambda: _listed(known, backup, row, col, state), lambda: known
                )
                work += read(chain.last, state) - read(chain.first, state)
                return _emptied(flow, chain, state), chain, work

            matters = jnp.abs(read(loop[0].mass, state)) * read(urgency, state) > 1
            return lax.cond(matters, move, lambda: loop)

        first = flow, chain, work + states
        swept, chain, work = lax.fori_loop(jnp.int32(0), jnp.int32(states), visit, first)
        mixed = _anderson(swept, *earlier)
        better = error(mixed, doubt).sum() < error(swept, doubt).sum()
        flow = lax.cond(better, lambda: mixed, lambda: swept)
        return _Search(flow, (flow, earlier[0]), chain, work)

    start = Flow(
        bellman.normalised(game.initial), *(jnp.zeros(len(lower), jnp.float64) for _ in range(2))
    )
    chain = Chain.blank(states, min(backup.weight.size, states**2), len(lower))
    end = lax.while_loop(unsettled, sweep, _Search(start, (start, start), chain, jnp.int64(0)))
    payoff = end.flow.paid + remaining(end.flow.mass, middle)
    payoff = jnp.where(end.chain.never_pays(game.initial), 0, payoff)
    settled = (excess(end) <= 0) & jnp.isfinite(payoff)
    return jnp.where(settled, payoff, jnp.nan).astype(game.reward.dtype)


def _anderson(flow: Flow, last: Flow, before: Flow) -> Flow:
    """The affine mix of three flows whose mass has the least squares. It may be NaN."""
    u, v = last.mass - flow.mass, before.mass - flow.mass
    pairs = (u, u), (u, v), (v, v), (u, flow.mass), (v, flow.mass)
    uu, uv, vv, um, vm = ((x * y).sum() for x, y in pairs)
    determinant = uu * vv * (1 + 1e-10) - uv**2  # the ridge keeps like flows from losing digits
    a, b = (uv * vm - vv * um) / determinant, (uv * um - uu * vm) / determinant
    mixed: Flow = jax.tree.map(lambda x, y, z: x + a * (y - x) + b * (z - x), flow, last, before)
    return mixed


def _emptied(flow: Flow, chain: Chain, state: Index) -> Flow:
    """Move a state's mass on. What comes straight back is a geometric series, moved at once."""
    moving = read(flow.mass, state) * read(chain.repeats, state)

    def arrive(entry: Index, mass: Float[Array, "S"]) -> Float[Array, "S"]:
        successor = read(chain.successor, entry)
        return write(mass, read(mass, successor) + moving * read(chain.weight, entry), successor)

    paid = flow.paid + moving * read(chain.reward, state)
    stakes = flow.stakes + moving * read(chain.stakes, state)
    mass = lax.fori_loop(read(chain.first, state), read(chain.last, state), arrive, flow.mass)
    return Flow(write(mass, jnp.float64(0), state), paid, stakes)


def _listed(
    chain: Chain, backup: Backup, row: Float[Array, "S A"], col: Float[Array, "S B"], state: Index
) -> Chain:
    """With the entries of one more state."""
    first = chain.used

    def add(table: Float[Array, "n *row"], amount: Float[Array, "*row"], at: Index) -> Array:
        return write(table, read(table, at) + amount, at)

    def played(chain: Chain, share: Float[Array, ""], *joint: Index) -> Chain:
        def enter(outcome: Index, chain: Chain) -> Chain:
            weight = share * read(backup.weight, outcome, *joint)
            successor = read(backup.successor, outcome, *joint).astype(jnp.int32)
            successor = jnp.where(weight == 0, state, successor)  # or it would count as reached
            new = read(chain.place, successor) < first
            place = jnp.where(new, chain.used, read(chain.place, successor))
            return chain._replace(
                place=write(chain.place, place, successor),
                successor=write(chain.successor, successor, place),
                weight=add(chain.weight, weight, place),
                used=chain.used + new,
            )

        paid = share * read(backup.reward, *joint)
        chain = lax.fori_loop(jnp.int32(0), jnp.int32(len(backup.weight)), enter, chain)
        return chain._replace(
            reward=add(chain.reward, paid, state), stakes=add(chain.stakes, jnp.abs(paid), state)
        )

    def each_row(a: Index, chain: Chain) -> Chain:
        def each_col(b: Index, chain: Chain) -> Chain:
            share = read(row, state, a) * read(col, state, b)
            return lax.cond(share != 0, lambda: played(chain, share, a, b, state), lambda: chain)

        def mixed_in() -> Chain:
            return lax.fori_loop(jnp.int32(0), jnp.int32(col.shape[1]), each_col, chain)

        return lax.cond(read(row, state, a) != 0, mixed_in, lambda: chain)

    chain = lax.fori_loop(jnp.int32(0), jnp.int32(row.shape[1]), each_row, chain)
    own = read(chain.place, state)
    staying = jnp.where(own >= first, read(chain.weight, own), 0)
    return chain._replace(
        first=write(chain.first, first, state),
        last=write(chain.last, chain.used, state),
        repeats=write(chain.repeats, 1 / (1 - staying), state),
    )
