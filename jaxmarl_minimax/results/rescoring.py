"""Scoring a finished sweep's policies again: on fresh episodes, or in a changed environment."""

from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np
import xarray
from jaxtyping import PyTree

from jaxmarl_minimax.core.memory import check_memory
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import as_teams, team_names
from jaxmarl_minimax.learners.tabular.fixed import or_uniform
from jaxmarl_minimax.metrics.episodes import evaluate
from jaxmarl_minimax.metrics.play import PolicyLike
from jaxmarl_minimax.metrics.rollouts import trajectories
from jaxmarl_minimax.results.labels import POINT, Label
from jaxmarl_minimax.results.result import Result
from jaxmarl_minimax.results.settings import change_all, grid_points
from jaxmarl_minimax.solvers.equilibrium import exploitability, solve_game
from jaxmarl_minimax.solvers.match import match
from jaxmarl_minimax.training.challenge import challenge

_TABLE_ENTRIES_AT_ONCE = 2**22

Point = Mapping[str, object]


def rescore(
    result: Result, changes: Mapping[str, object], episodes: int, seed: int
) -> xarray.Dataset:
    """Each run's scores, over `(*grid, seed)`. `changes` are to the environment's fields."""

    def scores(point: Point) -> dict[str, PyTree]:
        env = _env(result, point, changes)
        player = _player(result, point) or team_names(env)[0]
        if isinstance(env, MarkovGame):
            return _exact_scores(result, point, env, player, episodes, seed)
        if as_teams(env).zero_sum:
            policies = (result.policy(run, point) for run in _seeds(result))
            return _stacked(
                [challenge(env, x, player=player, episodes=episodes, seed=seed) for x in policies]
            )
        runs = _policies(result, point)
        return _stacked([evaluate(env, x, episodes, seed, player=player) for x in runs])

    return _over(result.grid, scores, seed=result.metrics.seed.values)


def score_baselines(
    result: Result, changes: Mapping[str, object], episodes: int | None, seed: int
) -> xarray.Dataset | None:
    """A lone team's policies that need no training, over the swept environments and `policy`."""
    first = {path: labels[0] for path, labels in result.grid.items()}
    env = _env(result, first, changes)
    if len(team_names(env)) > 1:
        return None
    teams = as_teams(env)
    names = [*teams.baselines(*teams.names), "random"]

    def scores(point: Point) -> dict[str, PyTree]:
        env = _env(result, first | dict(point), changes)
        return _stacked([evaluate(env, name, episodes, seed) for name in names])

    varying = {path for path in result.labels.paths if path.split(".")[0] == "env"}
    varying -= {f"env.{name}" for name in changes}
    varying |= {POINT} if varying else set()  # a list of settings has them all on one axis
    swept = {path: labels for path, labels in result.grid.items() if path in varying}
    return _over(swept, scores, policy=names)


def record(
    result: Result, changes: Mapping[str, object], episodes: int, seed: int
) -> dict[str, np.ndarray]:
    """The pursuit's episodes that `rescore` scores, each array as `[*grid, seed, episode, ...]`."""
    envs = [_env(result, point, changes) for point in grid_points(result.grid)]
    first, *others = (
        jax.eval_shape(lambda x=env: trajectories(x, "random", episodes)) for env in envs
    )
    if any(shapes != first for shapes in others):
        raise ValueError("this grid's trajectories differ in shape; set env.agents and env.horizon")
    shapes = {
        k: jax.ShapeDtypeStruct(result.finite.shape + x.shape, x.dtype) for k, x in first.items()
    }
    check_memory("the trajectories", shapes, "ask for fewer episodes")
    frames = {name: np.empty(x.shape, x.dtype) for name, x in shapes.items()}
    places = np.ndindex(result.finite.shape)
    for env, point in zip(envs, grid_points(result.grid), strict=True):
        for policy, place in zip(_policies(result, point), places, strict=False):
            for name, values in trajectories(env, policy, episodes, seed).items():
                frames[name][place] = values
    return frames


def _env(result: Result, point: Point, changes: Mapping[str, object]) -> PyTree:
    return change_all(result.experiment(point, part="env"), changes)


def _seeds(result: Result) -> list[int]:
    return result.metrics.seed.values.tolist()


def _player(result: Result, point: Point) -> str | None:
    """Format 1 stores none, and its learners play the first team."""
    stored = "player" in result.settings or "player" in result.labels.paths
    return result.experiment(point, part="player") if stored else None


def _policies(result: Result, point: Point) -> Iterator[dict[str, PolicyLike]]:
    """Each seed's policy for every team."""
    names = team_names(result.experiment(point, part="env"))
    return ({x: result.policy(seed, point, player=x) for x in names} for seed in _seeds(result))


def _exact_scores(
    result: Result, point: Point, game: MarkovGame, player: str, episodes: int, seed: int
) -> dict[str, PyTree]:
    """Each policy against a best response, and against the opponent that it trained with."""
    solution, kept = solve_game(game), result.arrays(point)
    size = max(_TABLE_ENTRIES_AT_ONCE // game.reward.size, 1)

    def scores(first: int) -> dict[str, PyTree]:
        row, col = (kept[player][first : first + size] for player in ("row", "col"))
        # A failed run's policy is no policy, and its scores are blanked.
        sound = np.isfinite(row).all((1, 2)) & np.isfinite(col).all((1, 2))
        row, col = or_uniform(row, game.row_legal), or_uniform(col, game.col_legal)
        played = match(game, row, col, episodes=episodes, seed=seed)
        if player == "row":
            figures = {"win": played.win, "loss": played.loss}
            shortfall = exploitability(game, row, solution=solution)
        else:
            figures = {"win": played.loss, "loss": played.win}
            shortfall = exploitability(game, col, player="col", solution=solution)
        figures = {"exploitability": shortfall} | figures
        return {k: np.where(sound, x, np.nan) for k, x in figures.items()} | {"exact": played.exact}

    return jax.tree.map(
        lambda *x: np.concatenate(x), *map(scores, range(0, len(kept["row"]), size))
    )


def _stacked(scores: list[dict[str, PyTree]]) -> dict[str, np.ndarray]:
    return jax.tree.map(lambda *values: np.stack(values), *scores)


def _over(
    grid: dict[str, list[Label]], scores: Callable[[Point], dict[str, PyTree]], **last: PyTree
) -> xarray.Dataset:
    """`scores` at every point of a grid. Each of its arrays runs along the `last` axis."""
    coords = grid | last
    stacked = _stacked([scores(point) for point in grid_points(grid)])
    shape = tuple(map(len, coords.values()))
    return xarray.Dataset({k: (list(coords), x.reshape(shape)) for k, x in stacked.items()}, coords)
