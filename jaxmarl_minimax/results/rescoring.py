"""Scoring a finished sweep's policies again: on fresh episodes, or in a changed environment."""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import xarray
from jax import Array
from jaxtyping import ArrayLike

from jaxmarl_minimax.core.environment import check_members
from jaxmarl_minimax.core.memory import check_memory
from jaxmarl_minimax.core.numbered import NumberedGame, is_symmetric
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import SIDES, Environment, as_teams, team_names
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.learners.tabular.fixed import or_uniform
from jaxmarl_minimax.metrics.episodes import DEFAULT_EPISODES, evaluate
from jaxmarl_minimax.metrics.on_request import TOLERANCE
from jaxmarl_minimax.metrics.play import PolicyLike
from jaxmarl_minimax.metrics.rollouts import trajectories
from jaxmarl_minimax.results.labels import POINT
from jaxmarl_minimax.results.runs import Point, Runs
from jaxmarl_minimax.results.settings import grid_points
from jaxmarl_minimax.solvers.certificate import Side
from jaxmarl_minimax.solvers.equilibrium import exploitability, solve_game
from jaxmarl_minimax.solvers.match import match
from jaxmarl_minimax.training.challenge import challenge, challenged

_AGENTS_SCORED = 2**16
_TABLE_ENTRIES_AT_ONCE = 2**22

Scores = Mapping[str, ArrayLike]


def usual_episodes(runs: Runs) -> int:
    """How many to score with: fewer for a swarm so large that the usual number takes minutes."""
    envs = (runs.env(point) for point in runs.points if not runs.has_tables(point))
    agents = max((as_teams(env).agents for env in envs), default=1)
    return min(max(_AGENTS_SCORED // agents, 1), DEFAULT_EPISODES)


class Lineups:
    """Who plays each run's episodes: its own teams, or its learner and a challenger.

    A challenger is trained once, however often it is asked for.
    """

    def __init__(self, runs: Runs, seed: int) -> None:
        self.runs, self.seed = runs, seed
        self._challenged: dict[tuple[int, int], dict[str, PolicyLike]] = {}

    def of(self, point: Point, run: int, env: Environment) -> dict[str, PolicyLike]:
        policies = self.runs.policies(point, run, env)
        if not _is_adversarial_teams(env):
            return policies
        if (place := (self.runs.result.labels.find(point), run)) not in self._challenged:
            own = policies.pop(player := self.runs.player(point, env))
            first, *others = policies.values()
            init = first if isinstance(first, Policy) and not others else None
            self._challenged[place] = challenged(env, own, player, self.seed, init=init)
        return self._challenged[place]


def rescore(lineups: Lineups, episodes: int, solve: bool = False) -> xarray.Dataset:
    """Each run's scores, over `(*grid, seed)`.

    For a Markov game, the attribute `exact` says whether no win or loss had to be sampled. With
    `solve`, a game with no tables is scored against best responses too, and not by a challenger.
    """
    runs, seed = lineups.runs, lineups.seed
    scores: list[Scores] = []
    exact = []
    for point in runs.points:
        env = runs.env(point)
        player = runs.player(point, env)
        if isinstance(env, MarkovGame):
            figures, solved = _exact_scores(runs.result.arrays(point), env, player, episodes, seed)
            scores += figures
            exact.append(solved)
        elif solve:
            scores += _exploitabilities(runs, point, env, player)
        elif as_teams(env).two_player:
            policies = (runs.policy(point, run, player) for run in runs.seeds)
            scores += [
                challenge(env, x, player=player, episodes=episodes, seed=seed) for x in policies
            ]
            exact.append(False)
        else:
            teams = (lineups.of(point, run, env) for run in runs.seeds)
            scores += [evaluate(env, x, episodes, seed, player=player) for x in teams]
    dataset = _as_dataset(scores, runs.result.grid | {"seed": runs.seeds})
    return dataset.assign_attrs({"exact": all(exact)} if exact else {})


def score_baselines(
    runs: Runs, episodes: int | None, seed: int, *, adversarial: bool = False
) -> dict[str, xarray.Dataset]:
    """By name, the policies that need no training, over the swept environments.

    They are a lone team's; or with `adversarial` one of several teams', against a challenger.
    """
    varying = {path for path in runs.result.labels.paths if path.split(".")[0] == "env"}
    varying -= {f"env.{name}" for name in runs.changes}
    varying |= {POINT} if varying else set()  # a list of settings has them all on one axis
    swept = {path: labels for path, labels in runs.result.grid.items() if path in varying}
    first = runs.points[0]
    points = [first | point for point in grid_points(swept)]
    if any(map(runs.has_tables, points)):
        return {}
    envs = [runs.env(point) for point in points]
    if (
        adversarial
        and all(map(_is_adversarial_teams, envs))
        and "player" not in runs.result.labels.paths
    ):
        player = runs.player(first, envs[0])
        lineups = {
            name: [challenged(env, name, player, seed) for env in envs]
            for name in as_teams(envs[0]).baselines(player)
        }
        play = functools.partial(evaluate, episodes=episodes, seed=seed, player=player)
        return {name: _as_dataset(list(map(play, envs, x)), swept) for name, x in lineups.items()}
    if any(len(team_names(env)) > 1 for env in envs):
        return {}
    offered = [[*as_teams(env).baselines(*team_names(env)), "random"] for env in envs]
    names = [name for name in offered[0] if all(name in x for x in offered)]
    return {
        name: _as_dataset([evaluate(env, name, episodes, seed) for env in envs], swept)
        for name in names
    }


def record(lineups: Lineups, episodes: int) -> dict[str, np.ndarray]:
    """The episodes that `rescore` scores, each array as `[*grid, seed, episode, ...]`."""
    runs, seed = lineups.runs, lineups.seed
    envs, shape = list(map(runs.env, runs.points)), runs.result.finite.shape
    first, *others = (
        jax.eval_shape(lambda x=env: trajectories(x, "random", episodes)) for env in envs
    )
    if any(shapes != first for shapes in others):
        raise ValueError(
            "this grid's trajectories differ in shape; --set one value of each swept env. setting"
        )
    shapes = {name: jax.ShapeDtypeStruct(shape + x.shape, x.dtype) for name, x in first.items()}
    check_memory("the trajectories", shapes, "ask for fewer episodes")
    frames = {name: np.empty(x.shape, x.dtype) for name, x in shapes.items()}
    places = np.ndindex(shape)
    for env, point in zip(envs, runs.points, strict=True):
        for run, place in zip(runs.seeds, places, strict=False):
            played = trajectories(env, lineups.of(point, run, env), episodes, seed)
            for name, values in played.items():
                frames[name][place] = values
    return frames


def _is_adversarial_teams(env: Environment) -> bool:
    """Whether it is teams with opposed interests, other than a two-player game."""
    return (teams := as_teams(env)).adversarial and not teams.two_player


def _exact_scores(
    kept: Mapping[str, np.ndarray], game: MarkovGame, player: str, episodes: int, seed: int
) -> tuple[list[Scores], bool]:
    """Each seed's policies against best responses and each other, and whether that was exact."""
    solution, size = solve_game(game), max(_TABLE_ENTRIES_AT_ONCE // game.reward.size, 1)
    scores: list[Scores] = []
    exact = True
    for first in range(0, len(kept["row"]), size):
        row, col = (kept[side][first : first + size] for side in SIDES)
        # A failed run's policy is no policy, and its scores are blanked.
        sound = np.isfinite(row).all((1, 2)) & np.isfinite(col).all((1, 2))
        row, col = or_uniform(row, game.row_legal), or_uniform(col, game.col_legal)
        played = match(game, row, col, episodes=episodes, seed=seed)
        shortfalls = (
            exploitability(game, row, solution=solution),
            exploitability(game, col, player="col", solution=solution),
        )
        sign = 1 if player == "row" else -1
        (own, other), (win, loss) = shortfalls[::sign], (played.win, played.loss)[::sign]
        figures = _named(own, other) | {"return": sign * played.value, "win": win, "loss": loss}
        table = np.where(sound, np.stack(list(figures.values())), np.nan)
        scores += [dict(zip(figures, run, strict=True)) for run in table.T]
        exact &= bool(np.all(played.exact))
    return scores, exact


def _exploitabilities(runs: Runs, point: Point, game: NumberedGame, player: str) -> list[Scores]:
    check_members("the game", game, NumberedGame)
    solution = None if is_symmetric(game) else solve_game(game, tolerance=TOLERANCE)

    def of_side(seed: int, side: Side) -> Array:
        if not runs.is_sound(point, seed):
            return jnp.array(jnp.nan)
        policy = runs.policy(point, seed, side)
        return exploitability(game, policy, player=side, solution=solution, tolerance=TOLERANCE)

    own, other = SIDES if player == "row" else SIDES[::-1]
    return [_named(of_side(seed, own), of_side(seed, other)) for seed in runs.seeds]


def _named(own: Array, other: Array) -> dict[str, Array]:
    return {"exploitability": own, "opponent_exploitability": other, "nash_conv": own + other}


def _as_dataset(scores: Sequence[Scores], coords: Mapping[str, Sequence[object]]) -> xarray.Dataset:
    """The scalars among `scores`, which run over `coords`. One that a point lacks is NaN there."""
    shape = tuple(map(len, coords.values()))
    names = dict.fromkeys(name for x in scores for name in x if not np.ndim(x[name]))
    arrays = {name: np.array([x.get(name, np.nan) for x in scores], float) for name in names}
    return xarray.Dataset({k: (list(coords), x.reshape(shape)) for k, x in arrays.items()}, coords)
