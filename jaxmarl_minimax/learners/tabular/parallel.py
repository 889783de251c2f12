"""Players that are not networks, facing one that plays in many worlds at once."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Key

from jaxmarl_minimax.core.environment import ZeroSumEnv
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.kernels import kernel, read
from jaxmarl_minimax.learners.tabular.player import Learner, Player, Seat, Transition, uniform


@frozen
class InTurn:
    """A tabular player that acts in every world from the same tables, then learns from each."""

    player: Player
    seat: Seat

    def init(self, key: Key[Array, ""], *_: Any) -> Any:
        return self.player.init(key, self.seat)

    def behaviour(
        self, tables: Any, env: ZeroSumEnv, states: Array, clock: Clock
    ) -> Float[Array, "worlds A"]:
        return jax.vmap(lambda state: self.player.behaviour(tables, self.seat, state, clock))(
            states
        )

    def update(
        self,
        tables: Any,
        env: ZeroSumEnv,
        key: Array,
        played: Transition,
        over: Array,
        clock: Clock,
    ) -> Any:
        learns = isinstance(self.player, Learner)
        return _learn_from_each(tables, self, played, clock, len(over)) if learns else tables

    def tabulate(self, tables: Any, *_: Any) -> tuple[Float[Array, "S A"], Array | None]:
        values = self.player.values(tables) if isinstance(self.player, Learner) else None
        return self.player.policy(tables, self.seat), values


class Uniform:
    """Equal odds on each legal action, in a game with no tables."""

    def init(self, *_: Any) -> None:
        return None

    def behaviour(
        self, tables: None, env: ZeroSumEnv, states: Any, clock: Clock
    ) -> Float[Array, "worlds A"]:
        return uniform(jax.vmap(env.legal)(states)[0])

    def update(self, *_: Any) -> None:
        return None


@kernel
def _learn_from_each(
    tables: Any, side: InTurn, played: Transition, clock: Clock, worlds: int
) -> Any:
    def learn(world: Array, tables: Any) -> Any:
        transition = jax.tree.map(lambda column: read(column, world), played)
        return side.player.update(tables, side.seat, transition, clock)

    return lax.fori_loop(jnp.int32(0), jnp.int32(worlds), learn, tables)
