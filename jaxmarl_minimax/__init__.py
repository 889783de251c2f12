"""Minimax-Q and a pursuit swarm in JAX, on thousands of seeds."""

import importlib
from typing import TYPE_CHECKING, Any

# Names load on first use, since importing JAX takes longer than `--help` should.
_HOMES = {
    "Agent": "core.agent",
    "ByVisits": "core.schedules",
    "Clock": "core.schedules",
    "DQN": "learners.deep.dqn",
    "Experiment": "training.experiment",
    "Geometric": "core.schedules",
    "JointActionLearner": "learners.tabular.joint_action",
    "Learner": "learners.tabular.player",
    "Linear": "core.schedules",
    "MLP": "core.networks",
    "MarkovGame": "envs.markov_game",
    "MinimaxDQN": "learners.deep.minimax_dqn",
    "MinimaxQ": "learners.tabular.minimax_q",
    "NashVI": "learners.tabular.nash_vi",
    "NumberedGame": "core.numbered",
    "PPO": "learners.deep.ppo",
    "Policy": "learners.policy",
    "Pursuit": "envs.pursuit.task",
    "QLearning": "learners.tabular.q_learning",
    "Directed": "core.schedules",
    "Ramp": "core.schedules",
    "Result": "results.result",
    "Rollout": "core.agent",
    "SharedDQN": "learners.deep.shared_dqn",
    "Step": "core.environment",
    "SwarmEnv": "core.environment",
    "Team": "core.agent",
    "TeamEnv": "core.environment",
    "TeamSpec": "core.environment",
    "View": "core.environment",
    "WolfPHC": "learners.tabular.wolf_phc",
    "ZeroSumEnv": "core.environment",
    "best_response": "solvers.response",
    "challenge": "training.challenge",
    "check_env": "envs.conformance",
    "check_learner": "training.conformance",
    "compare": "results.statistics",
    "connect": "sweeps.hosts",
    "evaluate": "metrics.episodes",
    "exploitability": "solvers.equilibrium",
    "export": "interop.export",
    "from_jaxmarl": "interop.from_jaxmarl",
    "frozen": "core.pytree",
    "load": "results.folder",
    "make": "catalogue",
    "match": "metrics.match",
    "preset": "training.presets",
    "rollout": "metrics.rollouts",
    "save_game": "interop.npz",
    "solve_game": "solvers.equilibrium",
    "solve_matrix": "solvers.matrix",
    "static": "core.pytree",
    "summarize": "results.statistics",
    "sweep": "sweeps.sweep",
    "to_jaxmarl": "interop.adapters",
    "to_pettingzoo": "interop.adapters",
    "train": "training.train",
    "trajectories": "metrics.rollouts",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from jaxmarl_minimax.catalogue import make as make
    from jaxmarl_minimax.core.agent import Agent as Agent
    from jaxmarl_minimax.core.agent import Rollout as Rollout
    from jaxmarl_minimax.core.agent import Team as Team
    from jaxmarl_minimax.core.environment import Step as Step
    from jaxmarl_minimax.core.environment import SwarmEnv as SwarmEnv
    from jaxmarl_minimax.core.environment import TeamEnv as TeamEnv
    from jaxmarl_minimax.core.environment import TeamSpec as TeamSpec
    from jaxmarl_minimax.core.environment import View as View
    from jaxmarl_minimax.core.environment import ZeroSumEnv as ZeroSumEnv
    from jaxmarl_minimax.core.networks import MLP as MLP
    from jaxmarl_minimax.core.numbered import NumberedGame as NumberedGame
    from jaxmarl_minimax.core.pytree import frozen as frozen
    from jaxmarl_minimax.core.pytree import static as static
    from jaxmarl_minimax.core.schedules import ByVisits as ByVisits
    from jaxmarl_minimax.core.schedules import Clock as Clock
    from jaxmarl_minimax.core.schedules import Directed as Directed
    from jaxmarl_minimax.core.schedules import Geometric as Geometric
    from jaxmarl_minimax.core.schedules import Linear as Linear
    from jaxmarl_minimax.core.schedules import Ramp as Ramp
    from jaxmarl_minimax.envs.conformance import check_env as check_env
    from jaxmarl_minimax.envs.markov_game import MarkovGame as MarkovGame
    from jaxmarl_minimax.envs.pursuit.task import Pursuit as Pursuit
    from jaxmarl_minimax.interop.adapters import to_jaxmarl as to_jaxmarl
    from jaxmarl_minimax.interop.adapters import to_pettingzoo as to_pettingzoo
    from jaxmarl_minimax.interop.export import export as export
    from jaxmarl_minimax.interop.from_jaxmarl import from_jaxmarl as from_jaxmarl
    from jaxmarl_minimax.interop.npz import save_game as save_game
    from jaxmarl_minimax.learners.deep.dqn import DQN as DQN
    from jaxmarl_minimax.learners.deep.minimax_dqn import MinimaxDQN as MinimaxDQN
    from jaxmarl_minimax.learners.deep.ppo import PPO as PPO
    from jaxmarl_minimax.learners.deep.shared_dqn import SharedDQN as SharedDQN
    from jaxmarl_minimax.learners.policy import Policy as Policy
    from jaxmarl_minimax.learners.tabular.joint_action import (
        JointActionLearner as JointActionLearner,
    )
    from jaxmarl_minimax.learners.tabular.minimax_q import MinimaxQ as MinimaxQ
    from jaxmarl_minimax.learners.tabular.nash_vi import NashVI as NashVI
    from jaxmarl_minimax.learners.tabular.player import Learner as Learner
    from jaxmarl_minimax.learners.tabular.q_learning import QLearning as QLearning
    from jaxmarl_minimax.learners.tabular.wolf_phc import WolfPHC as WolfPHC
    from jaxmarl_minimax.metrics.episodes import evaluate as evaluate
    from jaxmarl_minimax.metrics.match import match as match
    from jaxmarl_minimax.metrics.rollouts import rollout as rollout
    from jaxmarl_minimax.metrics.rollouts import trajectories as trajectories
    from jaxmarl_minimax.results.folder import load as load
    from jaxmarl_minimax.results.result import Result as Result
    from jaxmarl_minimax.results.statistics import compare as compare
    from jaxmarl_minimax.results.statistics import summarize as summarize
    from jaxmarl_minimax.solvers.equilibrium import exploitability as exploitability
    from jaxmarl_minimax.solvers.equilibrium import solve_game as solve_game
    from jaxmarl_minimax.solvers.matrix import solve_matrix as solve_matrix
    from jaxmarl_minimax.solvers.response import best_response as best_response
    from jaxmarl_minimax.sweeps.hosts import connect as connect
    from jaxmarl_minimax.sweeps.sweep import sweep as sweep
    from jaxmarl_minimax.training.challenge import challenge as challenge
    from jaxmarl_minimax.training.conformance import check_learner as check_learner
    from jaxmarl_minimax.training.experiment import Experiment as Experiment
    from jaxmarl_minimax.training.presets import preset as preset
    from jaxmarl_minimax.training.train import train as train


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
