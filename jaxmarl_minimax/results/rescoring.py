"""Scoring a finished sweep's policies again: on fresh episodes, or in a changed environment."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import xarray

from jaxmarl_minimax.core.environment import ZeroSumEnv
from jaxmarl_minimax.core.memory import check_memory
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.learners.tabular.player import uniform
from jaxmarl_minimax.metrics.episodes import evaluate, trajectories, yardsticks
from jaxmarl_minimax.results.result import Point, Result
from jaxmarl_minimax.results.settings import change_all, grid_points
from jaxmarl_minimax.solvers.equilibrium import exploitability, solve_game
from jaxmarl_minimax.solvers.match import match
from jaxmarl_minimax.training.challenge import challenge

_TABLE_ENTRIES_AT_ONCE = 2**22


def rescore(result: Result, changes: Mapping[str, Any], episodes: int, seed: int) -> xarray.Dataset:
    """Each run's scores, over `(*grid, seed)`. `changes` are to the environment's fields."""

    def scores(point: Point) -> dict[str, Any]:
        env = _env(result, point, changes)
        if isinstance(env, MarkovGame):
            return _exact_scores(result, point, env, episodes, seed)
        play = challenge if isinstance(env, ZeroSumEnv) else evaluate
        policies = _policies(result, point)
        return _stacked([play(env, x, episodes=episodes, seed=seed) for x in policies])

    return _over(result.grid, scores, seed=result.metrics.seed.values)


def score_yardsticks(
    result: Result, changes: Mapping[str, Any], episodes: int | None, seed: int
) -> xarray.Dataset | None:
    """A swarm's policies that need no training, over the swept environments and `policy`."""
    first = {path: labels[0] for path, labels in result.grid.items()}
    if "return" not in result.metrics:
        return None

    def scores(point: Point) -> dict[str, Any]:
        env = _env(result, first | dict(point), changes)
        return _stacked([evaluate(env, name, episodes, seed) for name in yardsticks(env)])

    varying = {path for path in result.grid if path.split(".")[0] == "env"}
    varying -= {f"env.{name}" for name in changes}
    swept = {path: labels for path, labels in result.grid.items() if path in varying}
    return _over(swept, scores, policy=yardsticks(_env(result, first, changes)))


def record(
    result: Result, changes: Mapping[str, Any], episodes: int, seed: int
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


def _env(result: Result, point: Point, changes: Mapping[str, Any]) -> Any:
    return change_all(result.experiment(point, part="env"), changes)


def _policies(result: Result, point: Point) -> Iterator[Any]:
    return (result.policy(seed, point) for seed in result.metrics.seed.values)


def _exact_scores(
    result: Result, point: Point, game: MarkovGame, episodes: int, seed: int
) -> dict[str, Any]:
    """Each policy against a best response, and against the opponent that it trained with."""
    solution, kept = solve_game(game), result.arrays(point)
    size = max(_TABLE_ENTRIES_AT_ONCE // game.reward.size, 1)

    def scores(first: int) -> dict[str, Any]:
        row, col = (kept[player][first : first + size] for player in ("row", "col"))
        # A failed run's policy is no policy, and its scores are blanked.
        sound = np.isfinite(row).all((1, 2)) & np.isfinite(col).all((1, 2))
        row = np.where(sound[:, None, None], row, uniform(game.row_legal))
        col = np.where(sound[:, None, None], col, uniform(game.col_legal))
        played = match(game, row, col, episodes=episodes, seed=seed)
        shortfall = exploitability(game, row, solution=solution)
        figures = {"exploitability": shortfall, "win": played.win, "loss": played.loss}
        return {k: np.where(sound, x, np.nan) for k, x in figures.items()} | {"exact": played.exact}

    return jax.tree.map(
        lambda *x: np.concatenate(x), *map(scores, range(0, len(kept["row"]), size))
    )


def _stacked(scores: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return jax.tree.map(lambda *values: np.stack(values), *scores)


def _over(
    grid: dict[str, list[Any]], scores: Callable[[Point], dict[str, Any]], **last: Any
) -> xarray.Dataset:
    """`scores` at every point of a grid. Each of its arrays runs along the `last` axis."""
    coords = grid | last
    stacked = _stacked([scores(point) for point in grid_points(grid)])
    shape = tuple(map(len, coords.values()))
    return xarray.Dataset({k: (list(coords), x.reshape(shape)) for k, x in stacked.items()}, coords)
