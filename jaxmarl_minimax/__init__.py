"""Minimax-Q and a pursuit swarm in JAX, on thousands of seeds."""

import importlib
from typing import TYPE_CHECKING, Any

# Names load on first use, since importing JAX takes longer than `--help` should.
_HOMES = {
    "ByVisits": "learners.schedules",
    "Clock": "learners.schedules",
    "Experiment": "experiment",
    "Geometric": "learners.schedules",
    "JointActionLearner": "learners.rivals",
    "Learner": "learners.player",
    "Linear": "learners.schedules",
    "MarkovGame": "envs.markov_game",
    "MinimaxDQN": "learners.minimax_dqn",
    "MinimaxQ": "learners.minimax_q",
    "Pursuit": "envs.pursuit",
    "QLearning": "learners.rivals",
    "Ramp": "learners.schedules",
    "Result": "sweeps.result",
    "SharedDQN": "learners.shared_dqn",
    "Step": "envs.protocols",
    "SwarmEnv": "envs.protocols",
    "WolfPHC": "learners.rivals",
    "ZeroSumEnv": "envs.protocols",
    "best_response": "solvers.response",
    "challenge": "challenger",
    "check_env": "conformance",
    "check_learner": "conformance",
    "compare": "sweeps.statistics",
    "connect": "sweeps.hosts",
    "evaluate": "loops.episodes",
    "exploitability": "solvers.equilibrium",
    "from_jaxmarl": "interop.adapters",
    "frozen": "pytree",
    "load": "sweeps.folder",
    "make": "catalogue",
    "match": "solvers.match",
    "preset": "presets",
    "save_game": "interop.npz",
    "solve_game": "solvers.equilibrium",
    "solve_matrix": "solvers.matrix",
    "static": "pytree",
    "summarize": "sweeps.statistics",
    "sweep": "sweeps.sweep",
    "to_jaxmarl": "interop.adapters",
    "to_pettingzoo": "interop.adapters",
    "train": "training",
    "trajectories": "loops.episodes",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from jaxmarl_minimax.catalogue import make as make
    from jaxmarl_minimax.challenger import challenge as challenge
    from jaxmarl_minimax.conformance import check_env as check_env
    from jaxmarl_minimax.conformance import check_learner as check_learner
    from jaxmarl_minimax.envs.markov_game import MarkovGame as MarkovGame
    from jaxmarl_minimax.envs.protocols import Step as Step
    from jaxmarl_minimax.envs.protocols import SwarmEnv as SwarmEnv
    from jaxmarl_minimax.envs.protocols import ZeroSumEnv as ZeroSumEnv
    from jaxmarl_minimax.envs.pursuit import Pursuit as Pursuit
    from jaxmarl_minimax.experiment import Experiment as Experiment
    from jaxmarl_minimax.interop.adapters import from_jaxmarl as from_jaxmarl
    from jaxmarl_minimax.interop.adapters import to_jaxmarl as to_jaxmarl
    from jaxmarl_minimax.interop.adapters import to_pettingzoo as to_pettingzoo
    from jaxmarl_minimax.interop.npz import save_game as save_game
    from jaxmarl_minimax.learners.minimax_dqn import MinimaxDQN as MinimaxDQN
    from jaxmarl_minimax.learners.minimax_q import MinimaxQ as MinimaxQ
    from jaxmarl_minimax.learners.player import Learner as Learner
    from jaxmarl_minimax.learners.rivals import JointActionLearner as JointActionLearner
    from jaxmarl_minimax.learners.rivals import QLearning as QLearning
    from jaxmarl_minimax.learners.rivals import WolfPHC as WolfPHC
    from jaxmarl_minimax.learners.schedules import ByVisits as ByVisits
    from jaxmarl_minimax.learners.schedules import Clock as Clock
    from jaxmarl_minimax.learners.schedules import Geometric as Geometric
    from jaxmarl_minimax.learners.schedules import Linear as Linear
    from jaxmarl_minimax.learners.schedules import Ramp as Ramp
    from jaxmarl_minimax.learners.shared_dqn import SharedDQN as SharedDQN
    from jaxmarl_minimax.loops.episodes import evaluate as evaluate
    from jaxmarl_minimax.loops.episodes import trajectories as trajectories
    from jaxmarl_minimax.presets import preset as preset
    from jaxmarl_minimax.pytree import frozen as frozen
    from jaxmarl_minimax.pytree import static as static
    from jaxmarl_minimax.solvers.equilibrium import exploitability as exploitability
    from jaxmarl_minimax.solvers.equilibrium import solve_game as solve_game
    from jaxmarl_minimax.solvers.match import match as match
    from jaxmarl_minimax.solvers.matrix import solve_matrix as solve_matrix
    from jaxmarl_minimax.solvers.response import best_response as best_response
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
