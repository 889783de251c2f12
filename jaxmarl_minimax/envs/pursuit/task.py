"""Pursuers follow a moving target, evenly spaced and without colliding."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import Network, Step
from jaxmarl_minimax.core.pytree import Number, assign, frozen, static, unchecked
from jaxmarl_minimax.envs.pursuit.baseline import Scripted
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.neighbours import neighbours
from jaxmarl_minimax.envs.pursuit.paths import PATHS
from jaxmarl_minimax.kernels import native

MOST_AGENTS = 16_384
# Discs dropped at random jam when they cover 0.547 of the plane, and slow down long before.
_DENSEST_START = 0.35
_RARE = 6e-6  # episodes lost, for each ordered pair of pursuers
_MOST_ROUNDS = 10_000


class State(NamedTuple):
    """`field`, `nearest` and `collided` follow from the positions, and are kept to save work."""

    pursuers: Float[Array, "N 2"]
    target: Float[Array, "2"]
    phase: Float[Array, ""]
    step: Int[Array, ""]
    field: Float[Array, "N 2"]
    nearest: Float[Array, "N"]
    collided: Bool[Array, "N"]


@frozen
class Pursuit:
    """Each pursuer sees its offset from the target, and the gradient of Σ charge / distance.

    With p each pursuer's distance to its nearest fellow, a pursuer's reward is

        - distance_weight * (its distance to the target)
        - spacing_weight * mean(p) - evenness_weight * variance(p)
        - collision_penalty, if it has collided with another or with the target

    Attributes:
        agents: How many pursuers.
        path: `"circle"`, `"eight"`, or a function from the step to the target's place. That is
            called once for each step, to fill `waypoints`, and `path` then reads `"waypoints"`.
        horizon: Steps in an episode.
        sensing_radius: The field counts only pursuers this near. By default it counts all.
        speed: How far a pursuer moves in a step.
        target_speed: How far the target does, on the circle or the eight.
        collision_radius: Centres closer than this have collided.
        start_width: Half the side of the starting square. By default max(1.5, 0.3 √agents).
        start_gap: The least distance between bodies at the start.
        collision_ends: Whose episode a collision ends: `"all"`, or only the `"collided"`, who then
            begin another where they are. By default the latter in training, and otherwise all.
        training_sizes: Swarm sizes to train on, side by side. By default `agents` alone.
        waypoints: The target's place at the start, and after each step.
    """

    agents: int = static(default=8)
    path: str | Callable[[float], ArrayLike | Sequence[float]] = static(default="circle")
    horizon: int = static(default=200)
    sensing_radius: Number | None = None
    charge: Number = 1.0
    speed: Number = 0.05
    target_speed: Number = 0.02
    collision_radius: Number = 0.1
    start_width: Number | None = None
    start_gap: Number = 0.3
    distance_weight: Number = 1.0
    spacing_weight: Number = 1.0
    evenness_weight: Number = 1.0
    collision_penalty: Number = 200.0
    collision_ends: str | None = static(default=None)
    training_sizes: tuple[int, ...] = static(default=())
    waypoints: Float[Array | np.ndarray, "T 2"] | None = None

    actions = len(MOVES)
    may_be_nan = "distance", "spacing_cv"  # where no episode is clean

    def __post_init__(self) -> None:
        assign(self, training_sizes=checks.counts("training_sizes", self.training_sizes))
        checks.check_count("agents", self.agents, 1, MOST_AGENTS)
        checks.check_count(
            "the largest training size", max((1, *self.training_sizes)), 1, MOST_AGENTS
        )
        checks.check_count("horizon", self.horizon)
        if self.start_width is not None:
            checks.check_number("start_width", self.start_width, 0, above=True)
        if checks.is_traced(self.sensing_radius) or self.sensing_radius not in (None, math.inf):
            checks.check_number("sensing_radius", self.sensing_radius, 0)
        for name in (
            *("charge", "speed", "target_speed", "collision_radius", "start_gap"),
            *("distance_weight", "spacing_weight", "evenness_weight", "collision_penalty"),
        ):
            checks.check_number(name, getattr(self, name), 0)
        if self.collision_ends is not None:
            checks.check_choice("collision_ends", self.collision_ends, ["all", "collided"])
        assign(self, waypoints=self._waypoints())
        assign(self, path="waypoints" if callable(self.path) else self.path)
        if not checks.is_traced(self):
            for agents in (self.agents, *self.training_sizes):
                self._check_room(agents)

    @native
    def reset(self, key: PRNGKeyArray) -> State:
        phase_key, place_key = jax.random.split(key)
        phase, step = jax.random.uniform(phase_key), jnp.int32(0)
        return self.state_at(self._scatter(place_key, self.target_at(phase, step)), phase, step)

    def observe(self, state: State) -> Float[Array, "N 4"]:
        return jnp.concatenate([state.pursuers - state.target[None], state.field], -1)

    def step(self, key: PRNGKeyArray, state: State, actions: Int[ArrayLike, "N"]) -> Step:
        """Nothing is random once an episode has begun, so `key` is not used."""
        checks.check_shape("actions", actions, (self.agents,), "[agents]")
        return self._moved(state, actions)

    @native
    def _moved(self, state: State, actions: Int[ArrayLike, "N"]) -> Step:
        # An action out of range gives NaN, which counts as a collision.
        moves = jnp.array(MOVES).at[actions].get(mode="fill", wrap_negative_indices=False)
        moved = state.pursuers + self.speed * moves
        state = self.state_at(moved, state.phase, state.step + 1)
        reward = -(
            self.distance_weight * _lengths(state.pursuers - state.target[None])
            + self.spacing_weight * state.nearest.mean()
            + self.evenness_weight * state.nearest.var()
            + self.collision_penalty * state.collided
        )
        ends_all = self.collision_ends != "collided" and state.collided.any()
        return Step(state, reward, state.collided | ends_all, state.step >= self.horizon)

    def state_at(
        self, pursuers: Float[Array, "N 2"], phase: Float[Array, ""], step: Int[Array, ""]
    ) -> State:
        """The state with the pursuers in these places."""
        target = self.target_at(phase, step)
        radius = jnp.inf if self.sensing_radius is None else self.sensing_radius
        field, nearest = neighbours(pursuers, radius)
        clearance = jnp.minimum(nearest, _lengths(pursuers - target[None]))
        collided = ~(clearance >= self.collision_radius)
        nearest = nearest if self.agents > 1 else jnp.zeros_like(nearest)
        return State(pursuers, target, phase, step, self.charge * field, nearest, collided)

    def target_at(self, phase: Number, step: Int[Array, ""] | int) -> Float[Array, "2"]:
        """`phase`, from 0 to 1, is how far round its lap the target began."""
        if self.waypoints is not None:
            return jnp.asarray(self.waypoints).at[step].get(mode="clip")
        path, lap = PATHS[str(self.path)]
        return path(jnp.asarray(phase * lap + self.target_speed * step))

    @property
    def q_network(self) -> Network:
        from jaxmarl_minimax.envs.pursuit.network import Compass  # Flax is slow to import

        return Compass()

    def baselines(self, team: str) -> dict[str, Scripted]:
        return {"scripted": Scripted.tuned_for(self.agents)}

    def trajectory_frame(self, state: State) -> dict[str, Array]:
        return {"pursuers": state.pursuers, "target": state.target, "collided": state.collided}

    def for_validation(self) -> list["Pursuit"]:
        return [unchecked(self, agents=agents) for agents in self.training_sizes or [self.agents]]

    def for_training(self) -> list["Pursuit"]:
        ends = self.collision_ends or "collided"
        return [unchecked(env, collision_ends=ends) for env in self.for_validation()]

    def measure(self, state: State) -> dict[str, Array]:
        """What `summarise` needs of each step."""
        spacing = state.nearest.mean()
        return {
            "collided": state.collided.any(),
            "distance": _lengths(state.pursuers - state.target[None]).mean(),
            "spacing_cv": state.nearest.std() / jnp.where(spacing > 0, spacing, 1),
        }

    def summarise(self, measured: dict[str, Shaped[Array, "episodes steps"]]) -> dict[str, Array]:
        """The share of episodes with no collision, and means over the second half of those."""
        clean = ~measured["collided"].any(1)
        means = {
            name: measured[name][:, self.horizon // 2 :].mean(1).mean(where=clean)
            for name in ("distance", "spacing_cv")
        }
        return {"clean": clean.mean(), **means}

    def merit(self, scores: dict[str, Array]) -> Float[Array, ""]:
        """How validation ranks policies: by safety until collisions are rare, then by formation."""
        safety = jnp.minimum(scores["clean"], max(1 - self.agents**2 * _RARE, 0.95))
        return 8 * safety - scores["distance"] - 0.1 * scores["spacing_cv"]

    def _waypoints(self) -> Float[Array, "T 2"] | None:
        """A table, unlike a function, can be stored, and cannot change behind JAX's back."""
        given: object = self.waypoints
        if callable(self.path):
            given = [self.path(float(step)) for step in range(self.horizon + 1)]
        else:
            checks.check_choice("path", self.path, [*PATHS, "waypoints"])
            if self.path in PATHS:
                return None
        table = checks.real_array("path", [] if given is None else given)
        if table.shape[1:] != (2,) or len(table) <= self.horizon:
            raise ValueError(
                f"path must give [x, y] for each step from 0 to the horizon of {self.horizon},"
                f" and these places have shape {table.shape}"
            )
        if isinstance(table, np.ndarray):  # and so not traced
            checks.check_each("path", table, np.isfinite(table), "places must be finite")
        return jnp.asarray(table, float)

    def _half_width(self, agents: int) -> Number:
        return max(1.5, 0.3 * agents**0.5) if self.start_width is None else self.start_width

    def _scatter(self, key: PRNGKeyArray, target: Float[Array, "2"]) -> Float[Array, "N 2"]:
        """Draw every pursuer's place, and draw again for those that are too near another body."""
        width = self._half_width(self.agents)

        def redraw(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            rounds, places, unplaced = loop
            drawn = jax.random.uniform(jax.random.fold_in(key, rounds), places.shape, minval=-1)
            places = jnp.where(unplaced[:, None], width * drawn, places)
            clearance = jnp.minimum(neighbours(places).nearest, _lengths(places - target[None]))
            return rounds + 1, places, unplaced & (clearance < self.start_gap)

        start = jnp.int32(0), jnp.zeros((self.agents, 2)), jnp.ones(self.agents, bool)
        _, places, unplaced = lax.while_loop(
            lambda loop: loop[2].any() & (loop[0] < _MOST_ROUNDS), redraw, start
        )
        # Only traced settings, which `_check_room` cannot see, can leave a pursuer with no room.
        return jnp.where(unplaced[:, None], jnp.nan, places)

    def _check_room(self, agents: int) -> None:
        if self.start_gap < self.collision_radius:
            raise ValueError(
                f"start_gap is {self.start_gap:g}, so pursuers could start within the"
                f" collision_radius of {self.collision_radius:g}; make start_gap at least that"
            )
        least = self.start_gap / 4 * np.sqrt((agents + 1) * np.pi / _DENSEST_START)
        if self._half_width(agents) < least:
            raise ValueError(
                f"the start area is too small for {agents:,} pursuers {self.start_gap:g} apart:"
                f" start_width is {self._half_width(agents):.3g}, and must be at least"
                f" {np.ceil(100 * least) / 100:g}"
            )


def _lengths(vectors: Float[Array, "N 2"]) -> Float[Array, "N"]:
    return jnp.sqrt(vectors[:, 0] ** 2 + vectors[:, 1] ** 2)
