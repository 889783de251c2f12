"""Experience replay: n-step transitions, kept in a ring.

Both structures take a block of transitions at every step, so the step says where they stand. They
hold no cursor, which `vmap` over seeds would batch, turning each write into a scatter.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core.pytree import select
from jaxmarl_minimax.kernels import random, write

MOST_ROWS = 2**23  # as many as a float32 draw can tell apart


class Experience(NamedTuple):
    """A batch of transitions. Each one's target is `reward + discount * value(next_view)`."""

    view: PyTree
    action: Int[Array, "*batch"]
    reward: Float[Array, "*batch"]
    discount: Float[Array, "*batch"]
    next_view: PyTree


class Window(NamedTuple):
    """The last n - 1 steps' transitions, oldest first, and whether each one's episode is over."""

    pending: list[Experience]
    closed: list[Bool[Array, "block"]]

    @classmethod
    def empty(cls, like: Experience, n: int) -> "Window":
        return cls([like] * (n - 1), [jnp.ones(like.action.shape, bool)] * (n - 1))

    def push(self, new: Experience, over: Bool[Array, "block"]) -> tuple["Window", Experience]:
        """Extend what is pending by a step, and release the transitions begun n - 1 steps ago."""

        def extended(old: Experience, closed: Bool[Array, "block"]) -> Experience:
            longer = old._replace(
                reward=old.reward + old.discount * new.reward,
                discount=old.discount * new.discount,
                next_view=new.next_view,
            )
            return select(closed, old, longer)

        oldest, *pending = [*map(extended, self.pending, self.closed), new]
        closed = [*(flags | over for flags in self.closed), over]
        return Window(pending, closed[1:]), oldest


class Replay(NamedTuple):
    """A ring of whole blocks, `[blocks, block, ...]`. Sampling sees the last `capacity` rows."""

    rows: Experience

    @classmethod
    def empty(cls, like: Experience, capacity: int) -> "Replay":
        blocks = math.ceil(capacity / len(like.action))
        return cls(jax.tree.map(lambda x: jnp.zeros((blocks, *x.shape), x.dtype), like))

    def add(self, block: Experience, added: Int[Array, ""]) -> "Replay":
        """Store a block, after `added` earlier ones."""
        place = added % len(self.rows.action)
        return Replay(jax.tree.map(lambda ring, x: write(ring, x, place), self.rows, block))

    def sample(
        self, key: Key[Array, ""], size: int, added: Int[Array, ""], capacity: int
    ) -> Experience:
        """Draw with replacement, once `added` blocks are stored."""
        blocks, block = self.rows.action.shape
        held = jnp.minimum(jnp.clip(added, 1, blocks) * block, capacity)
        age = (random.uniform(key, (size,)) * held).astype(jnp.int32)
        newest = (added % blocks) * block - 1
        index = jnp.where(age > newest, blocks * block, 0) + newest - age
        return jax.tree.map(
            lambda ring: lax.collapse(ring, 0, 2).at[index].get(mode="clip"), self.rows
        )


def without_the_dead(new: Experience, alive: Bool[Array, "block"]) -> Experience:
    """A block has a fixed number of rows, so live agents take turns to fill a dead one's."""
    turns = jnp.cumsum(~alive) % jnp.maximum(alive.sum(), 1)
    rows = jnp.where(alive, jnp.arange(len(alive)), jnp.flatnonzero(alive, size=len(alive))[turns])
    return jax.tree.map(lambda x: x[rows], new)
