"""A pursuit-evasion game: slower pursuers have to surround an evader in a round arena."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Step, TeamSpec, View
from jaxmarl_minimax.core.pytree import Number, frozen, select, static
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.kernels import native

MOST_PURSUERS = 64  # each sees all the others
_SEEN = 5  # numbers for each body
_MOST_COUNTED = 4


class State(NamedTuple):
    pursuers: Float[Array, "N 2"]
    evader: Float[Array, "2"]
    step: Int[Array, ""]
    caught: Bool[Array, ""]


@frozen
class Chase:
    """A zero-sum `TeamEnv`, of the teams `"pursuers"` and `"evader"`.

    Everyone has the pursuit's nine actions, and a move that would leave the arena ends on its edge.
    Pursuers start at random on the edge, and pass through each other. The evader starts uniformly
    within half the radius of the centre. A catch pays the pursuers 1, costs the evader 1, and ends
    the game.

    An agent sees five numbers for each body: its offset, direction and distance, with lengths as
    shares of the radius. The arena's centre comes first. A pursuer then sees the evader and its
    teammates, and the evader sees the pursuers, nearest first.

    Attributes:
        pursuers: How many.
        pursuer_speed: How far each moves in a step.
        evader_speed: How far the evader does.
        arena_radius: The arena is a disc about the origin.
        catch_radius: A pursuer this near the evader after a move has caught it.
        discount: What makes an early catch worth more.
        horizon: The most steps in an episode.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> policies = {"pursuers": "scripted", "evader": "random"}
        >>> jm.evaluate(jm.make("chase"), policies, episodes=8)["caught"].item()
        1.0
    """

    pursuers: int = static(default=3)
    pursuer_speed: Number = 0.05
    evader_speed: Number = 0.075
    arena_radius: Number = 1.0
    catch_radius: Number = 0.1
    discount: Number = 0.97
    horizon: int = static(default=200)

    adversarial = True
    may_be_nan = ()

    def __post_init__(self) -> None:
        checks.check_count("pursuers", self.pursuers, 1, MOST_PURSUERS)
        for name in ("pursuer_speed", "evader_speed", "catch_radius"):
            checks.check_number(name, getattr(self, name), 0)
        checks.check_number("arena_radius", self.arena_radius, 0, above=True)
        checks.check_number("discount", self.discount, 0, 1)
        checks.check_count("horizon", self.horizon)

    @property
    def teams(self) -> dict[str, TeamSpec]:
        return {"pursuers": TeamSpec(self.pursuers, len(MOVES)), "evader": TeamSpec(1, len(MOVES))}

    @native
    def reset(self, key: Key[Array, ""]) -> State:
        draws = jax.random.uniform(key, (self.pursuers + 2,))
        angles, area = 2 * jnp.pi * draws[1:], draws[0]
        on_edge = self.arena_radius * jnp.stack([jnp.cos(angles), jnp.sin(angles)], -1)
        return State(on_edge[1:], on_edge[0] * jnp.sqrt(area) / 2, jnp.int32(0), jnp.bool(False))

    def observe(self, state: State) -> dict[str, View]:
        return {name: View(seen) for name, seen in self._seen(state).items()}

    def step(
        self, key: Key[Array, ""], state: State, actions: Mapping[str, Int[Array, "_agents"]]
    ) -> Step:
        """Nothing is random once an episode has begun, so `key` is not used."""
        pursuers = self._moved(state.pursuers, self.pursuer_speed, actions["pursuers"])
        evader = self._moved(state.evader[None], self.evader_speed, actions["evader"])
        caught = (_lengths(pursuers - evader) <= self.catch_radius).any()
        reward = (caught & ~state.caught).astype(float)
        state = select(state.caught, state, State(pursuers, evader[0], state.step + 1, caught))
        rewards = {"pursuers": reward, "evader": -reward}
        return Step(state, rewards, state.caught, state.step >= self.horizon)

    def baselines(self, team: str) -> dict[str, Callable[[View], Int[Array, "agents"]]]:
        return {"scripted": run_straight} if team == "pursuers" else {}

    def trajectory_frame(self, state: State) -> dict[str, Array]:
        return {"pursuers": state.pursuers, "target": state.evader, "caught": state.caught}

    def measure(self, state: State) -> Bool[Array, ""]:
        return state.caught

    def summarise(self, caught: Bool[Array, "episodes steps"]) -> dict[str, Float[Array, ""]]:
        """An evader that is never caught counts as the whole horizon."""
        steps = 1 + (~caught[:, :-1]).sum(1)
        return {"caught": caught[:, -1].mean(), "steps_to_catch": steps.mean()}

    def _moved(
        self, places: Float[Array, "n 2"], speed: Number, actions: Int[Array, "n"]
    ) -> Float[Array, "n 2"]:
        places = places + speed * jnp.array(MOVES)[actions]
        return places / jnp.maximum(_lengths(places) / self.arena_radius, 1)[:, None]

    @native
    def _seen(self, state: State) -> dict[str, Float[Array, "_agents _features"]]:
        pursuers, evader = state.pursuers / self.arena_radius, state.evader / self.arena_radius
        others = (np.arange(self.pursuers)[:, None] + np.arange(1, self.pursuers)) % self.pursuers
        teammates = jax.vmap(_nearest_first)(pursuers[others] - pursuers[:, None])
        near = [-pursuers[:, None], evader[None, None] - pursuers[:, None], teammates]
        hunted = [-evader[None], _nearest_first(pursuers - evader[None])]
        return {
            "pursuers": _features(jnp.concatenate(near, 1)),
            "evader": _features(jnp.concatenate(hunted)[None]),
        }


def run_straight(view: View) -> Int[Array, "agents"]:
    """Pure pursuit: the move that is most in line with the evader."""
    offset = view.observation[:, _SEEN : _SEEN + 2]
    return (offset[:, None] * jnp.array(MOVES)[None]).sum(-1).argmax(-1)


def _nearest_first(offsets: Float[Array, "bodies 2"]) -> Float[Array, "bodies 2"]:
    """A few are ranked by counting, which a GPU fuses with the rest of the step."""
    lengths, order = _lengths(offsets), jnp.arange(len(offsets))
    if len(offsets) > _MOST_COUNTED:
        return offsets[jnp.argsort(lengths)]
    tied = (lengths[None] == lengths[:, None]) & (order[None] < order[:, None])
    rank = ((lengths[None] < lengths[:, None]) | tied).sum(1)
    return jnp.where((rank[None] == order[:, None])[..., None], offsets[None], 0).sum(1)


def _features(offsets: Float[Array, "agents bodies 2"]) -> Float[Array, "agents features"]:
    lengths = _lengths(offsets)[..., None]
    directions = offsets / jnp.where(lengths > 0, lengths, 1)
    return jnp.concatenate([offsets, directions, lengths], -1).reshape(len(offsets), -1)


def _lengths(vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
