"""Playing a Markov game from inside a kernel, with one random word for each choice.

What has probability 0 is never drawn. To be sure of that, long lists of probabilities become
integer weights, whose sums are the same in whatever order they are taken.
"""

import itertools
from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.kernels import Index, kernel, random, read
from jaxmarl_minimax.kernels.philox import Bits

_FEW = 8  # up to this many choices, comparing with all of them beats a binary search
_FEWER = 3


class Outcome(NamedTuple):
    reward: Float[Array, ""]
    successor: Index
    terminated: Bool[Array, ""]


class Simulator(NamedTuple):
    """A game with its probabilities summed ahead of time."""

    reward: Float[Array, "S A B K"]
    successor: Int[Array, "S A B K"]  # -1 where the game ends
    outcome_sums: Int[Array, "S A B K"]
    starts: Int[Array, "S"]  # the possible ones first, so that a search can stop at `start_count`
    start_sums: Int[Array, "S"]
    start_count: Index

    @classmethod
    def of(cls, game: MarkovGame) -> "Simulator":
        starts = jnp.argsort(game.initial == 0).astype(jnp.int32)
        count = jnp.count_nonzero(game.initial).astype(jnp.int32)
        successor = jnp.where(game.terminal, -1, game.successor)
        return cls(
            game.reward, successor, _sums(game.prob), starts, _sums(game.initial[starts]), count
        )

    @property
    def outcomes(self) -> tuple[Array, ...]:
        """The tables that a step reads."""
        return self.reward, self.successor, self.outcome_sums

    def reset(self, bits: Bits) -> Index:
        return read(self.starts, _search(bits, self.start_sums, (), self.start_count))

    def step(self, bits: Bits, state: Index, row: Index, col: Index) -> Outcome:
        joint, count = (state, row, col), self.outcome_sums.shape[-1]
        if count == 1:
            outcome = jnp.int32(0)
        elif count <= _FEW:
            outcome = _compare(bits, read(self.outcome_sums, *joint))
        else:
            outcome = _search(bits, self.outcome_sums, joint, jnp.int32(count))
        if count <= _FEWER:  # then the next state need not wait for memory twice
            successor = lax.select_n(outcome, *read(self.successor, *joint))
        else:
            successor = read(self.successor, *joint, outcome)
        return Outcome(read(self.reward, *joint, outcome), successor, successor < 0)


def choose(bits: Bits, prob: Float[Array, "n"]) -> Index:
    """Draw an index with the given probabilities."""
    if len(prob) > _FEW:
        return _compare(bits, _sums(prob))
    # Unrolled, a few sums stay in registers. Rounding cannot carry `drawn` up to the total.
    sums = list(itertools.accumulate(prob[i] for i in range(len(prob))))
    drawn = (bits >> 8).astype(prob.dtype) * 2.0**-24 * sums[-1]
    return (jnp.stack(sums) <= drawn).sum(dtype=jnp.int32)


def draw(key: Key[Array, ""], prob: Float[Array, "*batch n"]) -> Int[Array, "*batch"]:
    """`choose`, from outside a kernel."""
    bits = random.bits(key, prob.shape[:-1], jnp.uint32)
    return jnp.vectorize(_choose, signature="(),(n)->()")(bits, prob)


_choose = kernel(choose)


def _sums(prob: Float[Array, "*batch n"]) -> Int[Array, "*batch n"]:
    return lax.cumsum((prob * 2**30).astype(jnp.int32), prob.ndim - 1)


def _below(bits: Bits, total: Index) -> Index:
    return ((bits.astype(jnp.int64) * total.astype(jnp.int64)) >> 32).astype(jnp.int32)


def _compare(bits: Bits, sums: Int[Array, "n"]) -> Index:
    return (sums <= _below(bits, sums[-1])).sum(dtype=jnp.int32)


def _search(bits: Bits, sums: Int[Array, "..."], row: tuple[Index, ...], count: Index) -> Index:
    """What `_compare` gives for `sums[*row, :count]`, by bisection."""
    chex.assert_rank(sums, len(row) + 1)
    drawn = _below(bits, read(sums, *row, count - 1))

    def halve(bounds: tuple[Index, Index]) -> tuple[Index, Index]:
        low, high = bounds
        middle = (low + high) >> 1
        beyond = read(sums, *row, middle) <= drawn
        return jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)

    return lax.while_loop(lambda bounds: bounds[0] < bounds[1], halve, (jnp.int32(0), count - 1))[0]
