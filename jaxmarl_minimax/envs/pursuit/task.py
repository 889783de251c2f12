"""Pursuers follow a moving target, evenly spaced and without colliding."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.environment import Network, Step
from jaxmarl_minimax.core.pytree import Number, assign, derived, frozen, static, unchecked
from jaxmarl_minimax.envs.pursuit import disturbances, placement, shaping
from jaxmarl_minimax.envs.pursuit.baseline import FieldScript, RangesScript
from jaxmarl_minimax.envs.pursuit.disturbances import Count, Deviation, Disturbances, Noise, most
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.envs.pursuit.neighbours import lengths
from jaxmarl_minimax.envs.pursuit.paths import OUTLINE_ERROR, PATHS, outline
from jaxmarl_minimax.envs.pursuit.scores import Scored
from jaxmarl_minimax.envs.pursuit.sensors import Field, Ranges, survey
from jaxmarl_minimax.kernels import indices, native, read

MOST_AGENTS, MOST_OBSTACLES, MOST_LATENCY = 16_384, 1024, 64
_RARE = 6e-6  # episodes lost, for each ordered pair of pursuers
_OBSTACLE_REACH = 0.5  # units, from the target's path
_RANGES_REACH = 5  # moves, beyond the collision radius
_FAR = 1e18  # where an absent obstacle waits. Its square is still a float32
_LENGTHS = "speed", "collision_radius", "start_gap", "target_speed", "path_size"
_NOISES = "sensor_noise", "motion_noise"
_SHAPING = "near_miss_penalty", "flocking_weight", "yielding_weight", "gathering_weight"
_EXTRAS = *_NOISES, "travel_weight", *_SHAPING
_RECOMPUTED = "target", "sensed", "nearest", "collided", "gap", "target_errors"  # at each step


class State(NamedTuple):
    """The last four are None in a task with no latency, noise or obstacles.

    Attributes:
        phase: From 0 to 1, how far round its lap the target began.
        sensed: What each pursuer now senses of the others, late and noisy as that may be.
        nearest: Each one's true distance to its nearest neighbour.
        gap: Its true distance to the nearest body of any kind, less the collision radius.
        disturbances: This episode's latency, noise and number of obstacles.
        obstacles: Their places. Only the first `disturbances.obstacles` are there.
        readings: The latest readings of the others, newest first.
        target_errors: By how much each pursuer mistakes the target's place, and its last place.
    """

    pursuers: Float[Array, "N 2"]
    target: Float[Array, "2"]
    phase: Float[Array, ""]
    step: Int[Array, ""]
    sensed: Float[Array, "N size"]
    nearest: Float[Array, "N"]
    collided: Bool[Array, "N"]
    gap: Float[Array, "N"]
    disturbances: Disturbances | None = None
    obstacles: Float[Array, "M 2"] | None = None
    readings: Float[Array, "ages N size"] | None = None
    target_errors: Float[Array, "places N 2"] | None = None


@lists_settings
@frozen
class Pursuit:
    """A swarm follows a moving target, evenly spaced and without colliding. It is a `SwarmEnv`.

    Each pursuer sees its offset from the target, and the others through its `sensor`. Action 0
    stays, and actions 1 to 8 move east, north-east, north and so on round.

    With p each pursuer's distance to its nearest neighbour, and every length divided by `unit`, a
    pursuer's reward is

        - distance_weight * (its distance to the target)
        - spacing_weight * mean(p) - evenness_weight * variance(p)
        - travel_weight * (the length of the move that it chose)
        - collision_penalty, if it has collided with another, an obstacle or the target

    Four more terms shape it for crowds. With N pursuers, and its distance d to the target, they are

        - near_miss_penalty * (1 - gap / margin)⁴, if its gap to the nearest body is under margin
        + flocking_weight * min(N / 64, 1) * (its move along the target's own), in the flock
        - yielding_weight * min(N / 512, 1), in the lane ahead of the target
        - gathering_weight * max(1 - N / 64, 0) * d

    The margin is 1 + 0.8 min(N / 512, 1) max(1 - d / 2.2, 0) moves. The flock reaches 1.6 from the
    target, and fades to nothing at 2.2. The lane is the line from 0.1 to 0.4 ahead of the target,
    and fades to nothing at 0.1 behind, 0.9 ahead and 0.25 to either side.

    `latency`, `sensor_noise`, `motion_noise` and `obstacles` may each be a range `(low, high)`,
    from which every episode draws its own.

    Attributes:
        agents: How many pursuers.
        path: `"circle"`, `"eight"`, or a function from the step to the target's place. That is
            called once for each step, to fill `waypoints`, and `path` then reads `"waypoints"`.
        horizon: Steps in an episode.
        sensing_radius: Only bodies this near are sensed. By default the field counts all, and the
            ranges reach five moves beyond `collision_radius`.
        charge: The strength of the field.
        speed: How far a pursuer moves in a step.
        target_speed: How far the target does, on the circle or the eight.
        collision_radius: Centres closer than this have collided.
        start_width: Half the side of the starting square. By default max(1.5, 0.3 √agents) units.
        start_gap: The least distance between bodies at the start.
        distance_weight: The cost of each unit of distance from the target.
        spacing_weight: The cost of the mean distance between nearest neighbours.
        evenness_weight: The cost of that distance's variance.
        collision_penalty: The cost of a collision.
        collision_ends: Whose episode a collision ends: `"all"`, or only the `"collided"`, who then
            begin another where they are. By default the latter in training, and otherwise all.
        training_sizes: Swarm sizes to train on, side by side. By default `agents` alone.
        waypoints: The target's place at the start, and after each step.
        path_size: The circle's radius, or half the eight's width.
        unit: The length that rewards count as 1. By default it follows the other lengths: see
            `unit_length`.
        sensor: `"field"`, the gradient of Σ charge / distance; or `"ranges"`, the target's last
            move and, for each of the nine moves, the gap that it would leave to the nearest body.
        latency: The steps by which a pursuer's sense of the others is late.
        sensor_noise: The standard deviation of each coordinate of each sensed position.
        motion_noise: The same, of each pursuer's move.
        obstacles: How many fixed discs lie within half a unit of the target's path, clear of it.
        travel_weight: The cost of each unit of distance moved.
        near_miss_penalty: The cost of coming near another body, at its largest.
        flocking_weight: The bonus for moving with the target, in the flock.
        yielding_weight: The cost of standing in the target's way, in a large swarm.
        gathering_weight: Added to `distance_weight`, in a small swarm.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> env = jm.make("pursuit", agents=16, sensor="ranges", latency=(0, 2), obstacles=4)
        >>> isinstance(env, jm.Pursuit), env.actions, env.horizon
        (True, 9, 200)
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
    path_size: Number = 1.0
    unit: Number | None = None
    sensor: str = static(default="field")
    latency: Count = static(default=0)
    sensor_noise: Deviation = 0.0
    motion_noise: Deviation = 0.0
    obstacles: Count = static(default=0)
    travel_weight: Number = 0.0
    near_miss_penalty: Number = 0.0
    flocking_weight: Number = 0.0
    yielding_weight: Number = 0.0
    gathering_weight: Number = 0.0
    _in_use: frozenset[str] = derived()  # of `_EXTRAS`, so that the others cost no time

    before_added = (
        *(("path_size", 1.0), ("unit", 1.0), ("sensor", "field")),
        *((name, 0.0) for name in ("travel_weight", *_SHAPING)),
        *(("latency", 0), ("sensor_noise", 0.0), ("motion_noise", 0.0), ("obstacles", 0)),
    )
    actions = len(MOVES)
    may_be_nan = "distance", "spacing_cv"  # where no episode is clean

    def __post_init__(self) -> None:
        assign(self, training_sizes=checks.counts("training_sizes", self.training_sizes))
        checks.check_count("agents", self.agents, 1, MOST_AGENTS)
        checks.check_count(
            "the largest training size", max((1, *self.training_sizes)), 1, MOST_AGENTS
        )
        checks.check_count("horizon", self.horizon)
        checks.check_number("path_size", self.path_size, 0, above=True)
        for name in ("start_width", "unit"):
            if getattr(self, name) is not None:
                checks.check_number(name, getattr(self, name), 0, above=True)
        if checks.is_traced(self.sensing_radius) or self.sensing_radius not in (None, math.inf):
            checks.check_number("sensing_radius", self.sensing_radius, 0)
        for name in (
            *("charge", "speed", "target_speed", "collision_radius", "start_gap"),
            *("travel_weight", *_SHAPING),
            *("distance_weight", "spacing_weight", "evenness_weight", "collision_penalty"),
        ):
            checks.check_number(name, getattr(self, name), 0)
        if self.collision_ends is not None:
            checks.check_choice("collision_ends", self.collision_ends, ["all", "collided"])
        checks.check_choice("sensor", self.sensor, ["field", "ranges"])
        counts = {"latency": MOST_LATENCY, "obstacles": MOST_OBSTACLES}
        for name in (*counts, *_NOISES):
            assign(
                self, **{name: disturbances.checked(name, getattr(self, name), counts.get(name))}
            )
        largest = {name: most(getattr(self, name)) for name in _EXTRAS}
        assign(self, _in_use=frozenset(k for k, x in largest.items() if checks.is_traced(x) or x))
        assign(self, waypoints=self._waypoints())
        assign(self, path="waypoints" if callable(self.path) else self.path)
        if not checks.is_traced(self):
            with jax.ensure_compile_time_eval():
                self._check_lengths()

    @property
    def unit_length(self) -> Number:
        """`unit`, or else the median of five lengths, each as a multiple of its default.

        So it is 100 if they all are a hundred times as long, and 1 if only one or two change.
        """
        if self.unit is not None:
            return self.unit
        multiples = [getattr(self, name) / getattr(Pursuit, name) for name in _LENGTHS]
        if checks.is_traced(multiples):
            return _or_one(jnp.sort(jax.lax.stop_gradient(jnp.stack(multiples)))[2])
        return _or_one(sorted(multiples)[2])

    @property
    def sensing(self) -> Field | Ranges:
        """The sensor, with its `radius`."""
        if self.sensor == "field":
            return Field(self.sensing_radius, self.charge)
        radius = self.sensing_radius
        radius = self.collision_radius + _RANGES_REACH * self.speed if radius is None else radius
        return Ranges(radius, self.speed, self.collision_radius)

    @native
    def reset(self, key: PRNGKeyArray) -> State:
        """Pursuers scattered in the starting square, and the target somewhere on its path."""
        phase_key, place_key, *keys = jax.random.split(key, 2 if self._is_undisturbed else 5)
        phase, step = jax.random.uniform(phase_key), jnp.int32(0)
        bodies, drawn, obstacles = self.target_at(phase, step)[None], None, None
        if not self._is_undisturbed:
            drawn = self._draw_disturbances(keys[0])
        if most(self.obstacles):
            obstacles = self._scatter_obstacles(keys[1], phase)
            bodies = jnp.concatenate([bodies, _present(obstacles, drawn, _FAR)])
        width = self._half_width(self.agents)
        pursuers = placement.scatter_pursuers(place_key, self.agents, width, self.start_gap, bodies)
        return self.state_at(pursuers, phase, step, obstacles, drawn, keys[2] if keys else None)

    def observe(self, state: State) -> Float[Array, "N features"]:
        """The offset from the target first, and the sense of the others last.

        Between them, the ranges have the target's last move and the gap to the target.
        """
        errors = (0, 0) if state.target_errors is None else state.target_errors
        target = state.target[None] + errors[0]
        offset = state.pursuers - target
        if self.sensor == "field":
            return jnp.concatenate([offset, state.sensed], -1)
        last = self.target_at(state.phase, state.step - 1)[None] + errors[1]
        gap = lengths(offset)[:, None] - self.collision_radius
        move = jnp.broadcast_to(target - last, offset.shape)
        return jnp.concatenate([offset, move, gap, state.sensed], -1)

    def step(self, key: PRNGKeyArray, state: State, actions: Int[ArrayLike, "N"]) -> Step:
        """Only noise uses `key`."""
        checks.check_shape("actions", actions, (self.agents,), "[agents]")
        # A step is so short that each array passed in counts, and so does working out the unit.
        unread = dict.fromkeys({"start_gap", "start_width", *_EXTRAS} - self._in_use)
        env = unchecked(self, unit=self.unit_length, **unread)
        state = state._replace(**dict.fromkeys(_RECOMPUTED))  # type: ignore[arg-type]
        return env._moved(key if self._is_noisy else None, state, actions)

    @native
    def _moved(self, key: PRNGKeyArray | None, old: State, actions: Int[ArrayLike, "N"]) -> Step:
        motion_key, sensor_key = (None, None) if key is None else jax.random.split(key)
        # An action out of range gives NaN, which counts as a collision.
        moves = jnp.array(MOVES).at[actions].get(mode="fill", wrap_negative_indices=False)
        moved = old.pursuers + self.speed * moves
        if motion_key is not None and old.disturbances and "motion_noise" in self._in_use:
            moved += Noise(motion_key, old.disturbances.motion_noise).errors(len(moved)).T
        conditions = old.obstacles, old.disturbances
        state = self.state_at(moved, old.phase, old.step + 1, *conditions, sensor_key)
        if old.readings is not None and old.disturbances:
            readings = jnp.concatenate([state.sensed[None], old.readings[:-1]])
            state = state._replace(
                sensed=read(readings, old.disturbances.latency), readings=readings
            )
        ends_all = self.collision_ends != "collided" and state.collided.any()
        reward = self._reward(state, moves)
        return Step(state, reward, state.collided | ends_all, state.step >= self.horizon)

    def state_at(
        self,
        pursuers: Float[Array, "N 2"],
        phase: Float[Array, ""],
        step: Int[Array, ""],
        obstacles: Float[Array, "M 2"] | None = None,
        disturbances: Disturbances | None = None,
        key: PRNGKeyArray | None = None,
    ) -> State:
        """The state in which the bodies have long been in these places. No `key` means no noise."""
        target, noise, errors = self.target_at(phase, step), None, None
        if key is not None and disturbances and "sensor_noise" in self._in_use:
            others_key, target_key = jax.random.split(key)
            noise = Noise(others_key, disturbances.sensor_noise)
            places = 2 if self.sensor == "ranges" else 1
            errors = noise._replace(key=target_key).errors(places * len(pursuers))
            errors = errors.T.reshape(places, -1, 2)
        present = None if obstacles is None else _present(obstacles, disturbances, _FAR)
        sensed, nearest, clearance = survey(self.sensing, pursuers, present, noise)
        gap = jnp.minimum(clearance, lengths(pursuers - target[None])) - self.collision_radius
        nearest = nearest if len(pursuers) > 1 else jnp.zeros_like(nearest)
        ages = most(self.latency) + 1
        readings = jnp.broadcast_to(sensed, (ages, *sensed.shape)) if ages > 1 else None
        disturbed = disturbances, obstacles, readings, errors
        return State(pursuers, target, phase, step, sensed, nearest, ~(gap >= 0), gap, *disturbed)

    def target_at(self, phase: Number, step: Int[Array, ""] | int) -> Float[Array, "2"]:
        """`phase`, from 0 to 1, is how far round its lap the target began."""
        if self.waypoints is not None:
            return read(jnp.asarray(self.waypoints), jnp.maximum(step, 0))
        path, lap = PATHS[str(self.path)]
        travelled = self.target_speed / self.path_size * step
        return self.path_size * path(jnp.asarray(phase * lap + travelled))

    @property
    def q_network(self) -> Network:
        """The Q-network that is made for this sensor."""
        from jaxmarl_minimax.envs.pursuit import network  # Flax is slow to import

        return network.Compass() if self.sensor == "field" else network.Lookahead()

    @property
    def observation_scale(self) -> Float[Array, "features"]:
        """How many times as large each feature is as in the default task."""
        if self.sensor == "ranges":
            return jnp.full(5 + len(MOVES), _or_one(self.speed / Pursuit.speed), float)
        clearance = jnp.maximum(
            self.collision_radius, 2 * self.speed
        )  # two may close by that in a step
        length = _or_one(clearance / Pursuit.collision_radius)
        return jnp.array([length, length, *[_or_one(self.charge) / length**2] * 2], float)

    def baselines(self, team: str) -> dict[str, FieldScript | RangesScript]:
        """The scripted controller, tuned for this task."""
        script = FieldScript if self.sensor == "field" else RangesScript
        return {"scripted": script.tuned_for(self)}

    def trajectory_frame(self, state: State) -> dict[str, Array]:
        """An obstacle that this episode lacks is at NaN."""
        frame = {"pursuers": state.pursuers, "target": state.target, "collided": state.collided}
        if state.obstacles is not None:
            frame["obstacles"] = _present(state.obstacles, state.disturbances, jnp.nan)
        return frame

    def for_scoring(self) -> Scored:
        """The same task, with a record of each episode in its state."""
        return Scored(self)

    def for_validation(self) -> list["Pursuit"]:
        """The task at each training size, as it is scored."""
        return [unchecked(self, agents=agents) for agents in self.training_sizes or [self.agents]]

    def for_training(self) -> list["Pursuit"]:
        """The task at each training size, as it is trained in."""
        ends = self.collision_ends or "collided"
        return [unchecked(env, collision_ends=ends) for env in self.for_validation()]

    def measure(self, state: State) -> dict[str, Array]:
        """What `summarise` needs of each step."""
        spacing = state.nearest.mean()
        return {
            "collided": state.collided.any(),
            "distance": lengths(state.pursuers - state.target[None]).mean(),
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
        length = scores["distance"] + self.travel_weight * scores["travel"]
        return 8 * safety - length / self.unit_length - 0.1 * scores["spacing_cv"]

    @property
    def _is_noisy(self) -> bool:
        return not self._in_use.isdisjoint(_NOISES)

    @property
    def _is_undisturbed(self) -> bool:
        return not (self._is_noisy or most(self.latency) or most(self.obstacles))

    def _reward(self, state: State, moves: Float[Array, "N 2"]) -> Float[Array, "N"]:
        per_unit = 1 / self.unit_length
        offset = state.pursuers - state.target[None]
        distance = per_unit * lengths(offset)
        cost = (
            self.distance_weight * distance
            + self.spacing_weight * per_unit * state.nearest.mean()
            + self.evenness_weight * per_unit**2 * state.nearest.var()
            + self.collision_penalty * state.collided
        )
        if "travel_weight" in self._in_use:
            cost += self.travel_weight * per_unit * self.speed * lengths(moves)
        if "near_miss_penalty" in self._in_use:
            gap = state.gap / _or_one(self.speed)
            cost += self.near_miss_penalty * shaping.near_miss(gap, distance, self.agents)
        if "flocking_weight" in self._in_use:
            along = per_unit * self.speed * (moves * self._heading(state)[None]).sum(-1)
            cost -= self.flocking_weight * shaping.in_flock(distance, self.agents) * along
        if "yielding_weight" in self._in_use:
            in_lane = shaping.in_lane(per_unit * offset, self._heading(state), self.agents)
            cost += self.yielding_weight * in_lane
        if "gathering_weight" in self._in_use:
            cost += self.gathering_weight * shaping.smallness(self.agents) * distance
        return -cost

    def _heading(self, state: State) -> Float[Array, "2"]:
        """The direction of the target's last move, or zero."""
        drift = state.target - self.target_at(state.phase, state.step - 1)
        return drift / _or_one(lengths(drift))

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
        usual = max(1.5, 0.3 * agents**0.5) * self.unit_length
        return usual if self.start_width is None else self.start_width

    def _draw_disturbances(self, key: PRNGKeyArray) -> Disturbances:
        counts = self.latency, self.obstacles
        return disturbances.draw(key, counts, (self.sensor_noise, self.motion_noise))

    def _outline(self) -> tuple[Float[Array, "T 2"], Number]:
        """The whole path as straight pieces, and how far the true one strays from them."""
        if self.waypoints is not None:
            return jnp.asarray(self.waypoints[: self.horizon + 1]), 0.0
        return self.path_size * outline(str(self.path)), self.path_size * OUTLINE_ERROR

    def _scatter_obstacles(self, key: PRNGKeyArray, phase: Number) -> Float[Array, "M 2"]:
        """Beside the stretch of the path that this episode covers, so that each one is met."""

        def route(share: Float[Array, ""]) -> Float[Array, "2"]:
            return self.target_at(phase, jnp.int32(share * (self.horizon + 1)))

        (path, error), reach = self._outline(), _OBSTACLE_REACH * self.unit_length
        gap = self.collision_radius + error
        return placement.scatter_obstacles(key, most(self.obstacles), route, path, reach, gap)

    def _check_lengths(self) -> None:
        if self.start_gap < self.collision_radius:
            raise ValueError(
                f"start_gap is {self.start_gap:g}, so pursuers could start within the"
                f" collision_radius of {self.collision_radius:g}; make start_gap at least that"
            )
        for agents in (self.agents, *self.training_sizes):
            bodies = agents + 1 + most(self.obstacles)
            least = math.sqrt(placement.area_for(bodies, float(self.start_gap))) / 2
            if self._half_width(agents) < least:
                digit = 10 ** (math.floor(math.log10(least)) - 2)
                raise ValueError(
                    f"the start area is too small for {agents:,} pursuers {self.start_gap:g} apart:"
                    f" start_width is {self._half_width(agents):.3g}, and must be at least"
                    f" {math.ceil(least / digit) * digit:g}"
                )
        blind = self.collision_radius + self.speed
        radius = self.sensing_radius
        if self.sensor == "ranges" and radius is not None and not blind < radius < math.inf:
            raise ValueError(
                f"sensing_radius is {radius:g}; for the ranges it must be finite, and more than"
                f" collision_radius + speed, which is {blind:g}"
            )
        if most(self.obstacles):
            self._check_obstacles_fit()

    def _check_obstacles_fit(self) -> None:
        """There is at least a ring round the path, drawn out by as far as the target gets."""
        gap, reach = float(self.collision_radius), _OBSTACLE_REACH * float(self.unit_length)
        if self.waypoints is None:
            extent = min(self.target_speed * self.horizon / 2, 2 * self.path_size)
        else:
            extent = np.ptp(np.asarray(self.waypoints)[: self.horizon + 1], axis=0).max()
        area = (reach - gap) * (math.pi * (reach + gap) + 2 * extent)
        if area <= placement.area_for(most(self.obstacles), gap):
            raise ValueError(
                f"there is no room for {most(self.obstacles):,} obstacles within {reach:g} of the"
                f" path, and the collision_radius of {gap:g} from it and from each other"
            )


def _present(
    obstacles: Float[Array, "M 2"], drawn: Disturbances | None, elsewhere: float
) -> Float[Array, "M 2"]:
    count = len(obstacles) if drawn is None else drawn.obstacles
    return jnp.where(indices(len(obstacles))[:, None] < count, obstacles, elsewhere)


def _or_one(scale: Number) -> Number:
    """A setting of 0 gives no scale to go by."""
    return scale + (scale == 0)
