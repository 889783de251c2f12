"""Minimax-Q in JAX: thousands of seeds, each scored against the exact solution."""

import importlib
from typing import TYPE_CHECKING, Any

# Names load on first use, since importing JAX takes longer than `--help` should.
_HOMES = {
    "ByVisits": "learners.schedules",
    "Experiment": "experiment",
    "Geometric": "learners.schedules",
    "JointActionLearner": "learners.rivals",
    "Linear": "learners.schedules",
    "MarkovGame": "envs.markov_game",
    "MinimaxQ": "learners.minimax_q",
    "QLearning": "learners.rivals",
    "Result": "sweeps.result",
    "WolfPHC": "learners.rivals",
    "best_response": "solvers.response",
    "compare": "sweeps.statistics",
    "connect": "sweeps.hosts",
    "exploitability": "solvers.response",
    "load": "sweeps.folder",
    "make": "envs.catalogue",
    "match": "solvers.match",
    "preset": "presets",
    "solve_game": "solvers.shapley",
    "solve_matrix": "solvers.matrix",
    "summarize": "sweeps.statistics",
    "sweep": "sweeps.sweep",
    "train": "training",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from jaxmarl_minimax.envs.catalogue import make as make
    from jaxmarl_minimax.envs.markov_game import MarkovGame as MarkovGame
    from jaxmarl_minimax.experiment import Experiment as Experiment
    from jaxmarl_minimax.learners.minimax_q import MinimaxQ as MinimaxQ
    from jaxmarl_minimax.learners.rivals import JointActionLearner as JointActionLearner
    from jaxmarl_minimax.learners.rivals import QLearning as QLearning
    from jaxmarl_minimax.learners.rivals import WolfPHC as WolfPHC
    from jaxmarl_minimax.learners.schedules import ByVisits as ByVisits
    from jaxmarl_minimax.learners.schedules import Geometric as Geometric
    from jaxmarl_minimax.learners.schedules import Linear as Linear
    from jaxmarl_minimax.presets import preset as preset
    from jaxmarl_minimax.solvers.match import match as match
    from jaxmarl_minimax.solvers.matrix import solve_matrix as solve_matrix
    from jaxmarl_minimax.solvers.response import best_response as best_response
    from jaxmarl_minimax.solvers.response import exploitability as exploitability
    from jaxmarl_minimax.solvers.shapley import solve_game as solve_game
    from jaxmarl_minimax.sweeps.folder import load as load
    from jaxmarl_minimax.sweeps.hosts import connect as connect
    from jaxmarl_minimax.sweeps.result import Result as Result
    from jaxmarl_minimax.sweeps.statistics import compare as compare
    from jaxmarl_minimax.sweeps.statistics import summarize as summarize
    from jaxmarl_minimax.sweeps.sweep import sweep as sweep
    from jaxmarl_minimax.training import train as train


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
