"""Zero-sum games seen another way: tables as functions, and from the column player's side."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core.environment import Step, ZeroSumEnv
from jaxmarl_minimax.core.pytree import Number, frozen
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.sampling import Simulator
from jaxmarl_minimax.kernels import Index, kernel, random

_reset, _step = kernel(Simulator.reset), kernel(Simulator.step)


@frozen
class Tabulated:
    """A `MarkovGame` as a `ZeroSumEnv`, whose state is an index.

    Attributes:
        anywhere: The chance that a game starts in a uniformly random state, if there is any.
    """

    game: MarkovGame
    simulator: Simulator
    anywhere: Number | None = None

    @classmethod
    def of(cls, game: MarkovGame) -> "Tabulated":
        return cls(game, Simulator.of(game))

    @property
    def discount(self) -> Float[Array, ""]:
        return self.game.discount

    @property
    def indices(self) -> int | None:
        """How many states there are, if they have no features to tell them by."""
        return len(self.game.initial) if self.game.observations is None else None

    def reset(self, key: Key[Array, ""]) -> Index:
        if self.anywhere is None:
            return _reset(self.simulator, random.bits(key, dtype=jnp.uint32))
        usual, coin, state = random.bits(key, (3,), jnp.uint32)
        uniform = (state % len(self.game.initial)).astype(jnp.int32)
        explores = (coin >> 8) < self.anywhere * 2**24
        return jnp.where(explores, uniform, _reset(self.simulator, usual))

    def with_exploring_starts(self, share: Number) -> "Tabulated":
        return Tabulated(self.game, self.simulator, share)

    def observe(self, state: Index) -> Float[Array, "features"]:
        if self.game.observations is None:
            return jax.nn.one_hot(state, len(self.game.initial), dtype=float)
        return self.game.observations[state].astype(float)

    def legal(self, state: Index) -> tuple[Bool[Array, "A"], Bool[Array, "B"]]:
        return self.game.row_legal[state], self.game.col_legal[state]

    def step(self, key: Key[Array, ""], state: Index, row: Index, col: Index) -> Step:
        """A step that ends the game leaves the state as it was."""
        bits = random.bits(key, dtype=jnp.uint32)
        reward, successor, terminated = _step(self.simulator, bits, state, row, col)
        return Step(jnp.where(terminated, state, successor), reward, terminated, jnp.bool(False))


@frozen
class Mirrored:
    """A game in which the column player takes the rows, and maximises."""

    env: ZeroSumEnv

    @property
    def discount(self) -> float | Float[Array, ""]:
        return self.env.discount

    @property
    def indices(self) -> int | None:
        return getattr(self.env, "indices", None)

    def reset(self, key: Key[Array, ""]) -> PyTree:
        return self.env.reset(key)

    def observe(self, state: PyTree) -> PyTree:
        return self.env.observe(state)

    def legal(self, state: PyTree) -> tuple[Bool[Array, "B"], Bool[Array, "A"]]:
        row, col = self.env.legal(state)
        return col, row

    def step(
        self, key: Key[Array, ""], state: PyTree, row: Int[Array, ""], col: Int[Array, ""]
    ) -> Step:
        step = self.env.step(key, state, col, row)
        return step._replace(reward=-step.reward)
