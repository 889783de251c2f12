"""Zero-sum games seen another way: tables as functions, and from the column player's side."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core.environment import Step, ZeroSumEnv, action_counts, for_training
from jaxmarl_minimax.core.pytree import frozen, static, unchecked
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.sampling import Simulator, draw
from jaxmarl_minimax.kernels import Index, kernel, random

_reset, _step = kernel(Simulator.reset), kernel(Simulator.step)


@frozen
class Tabulated:
    """A `MarkovGame` as a `ZeroSumEnv`, whose state is an index."""

    game: MarkovGame
    simulator: Simulator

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
        return _reset(self.simulator, random.bits(key, dtype=jnp.uint32))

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

    def reset(self, key: Key[Array, ""]) -> Any:
        return self.env.reset(key)

    def observe(self, state: Any) -> Float[Array, "features"]:
        return self.env.observe(state)

    def legal(self, state: Any) -> tuple[Bool[Array, "B"], Bool[Array, "A"]]:
        row, col = self.env.legal(state)
        return col, row

    def step(
        self, key: Key[Array, ""], state: Any, row: Int[Array, ""], col: Int[Array, ""]
    ) -> Step:
        step = self.env.step(key, state, col, row)
        return step._replace(reward=-step.reward)


class Contest(NamedTuple):
    """A game under way. The row player has won `total` so far, and `payoff` after discounting."""

    game: Any
    step: Int[Array, ""]
    payoff: Float[Array, ""]
    total: Float[Array, ""]
    ended: Bool[Array, ""]


@frozen
class Against:
    """The column player's task, as a swarm of one, when the row player's `policy` is fixed.

    An illegal action stands for the first legal one.
    """

    env: ZeroSumEnv
    policy: Callable[[Any], Float[Array, "A"]]
    horizon: int = static(default=400)

    @property
    def actions(self) -> int:
        return action_counts(self.env)[1]

    def reset(self, key: Key[Array, ""]) -> Contest:
        return Contest(
            self.env.reset(key), jnp.int32(0), jnp.zeros(()), jnp.zeros(()), jnp.bool(False)
        )

    def observe(self, state: Contest) -> Float[Array, "1 features"]:
        return self.env.observe(state.game)[None]

    def step(self, key: Key[Array, ""], state: Contest, actions: Int[Array, "1"]) -> Step:
        row_key, step_key = random.split(key)
        legal, action = self.env.legal(state.game)[1], actions[0]
        col = jnp.where(legal[action], action, legal.argmax()).astype(jnp.int32)
        step = self.env.step(step_key, state.game, draw(row_key, self.policy(state.game)), col)
        payoff = state.payoff + self.env.discount**state.step * step.reward
        state = Contest(
            step.state, state.step + 1, payoff, state.total + step.reward, step.terminated
        )
        truncated = step.truncated | (state.step >= self.horizon)
        return Step(state, -step.reward[None], step.terminated[None], truncated)

    def for_training(self) -> list["Against"]:
        return [unchecked(self, env=env) for env in for_training(self.env)]

    def measure(self, state: Contest) -> Float[Array, "2"]:
        """The payoff, and the total that decides who won. A game that is cut short is a draw."""
        return jnp.stack([state.payoff, jnp.where(state.ended, state.total, 0)])

    def summarise(self, measured: Float[Array, "episodes steps 2"]) -> dict[str, Array]:
        """From the fixed policy's side, as `match` gives them."""
        payoff, total = measured[:, -1].T
        return {"value": payoff.mean(), "win": (total > 0).mean(), "loss": (total < 0).mean()}

    def merit(self, scores: dict[str, Array]) -> Float[Array, ""]:
        return -scores["value"]
