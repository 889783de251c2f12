"""Learners by name."""

import dataclasses

from jaxmarl_minimax.core.agent import Agent
from jaxmarl_minimax.core.schedules import Geometric
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import Environment, as_teams
from jaxmarl_minimax.learners.deep.minimax_dqn import MinimaxDQN
from jaxmarl_minimax.learners.deep.ppo import PPO
from jaxmarl_minimax.learners.deep.shared_dqn import SharedDQN
from jaxmarl_minimax.learners.tabular.joint_action import JointActionLearner
from jaxmarl_minimax.learners.tabular.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.tabular.nash_vi import NashVI
from jaxmarl_minimax.learners.tabular.player import Learner
from jaxmarl_minimax.learners.tabular.q_learning import QLearning
from jaxmarl_minimax.learners.tabular.wolf_phc import WolfPHC

LEARNERS: dict[str, type] = {
    "minimax-q": MinimaxQ,
    "nash-vi": NashVI,
    "q-learning": QLearning,
    "joint-action": JointActionLearner,
    "wolf-phc": WolfPHC,
    "minimax-dqn": MinimaxDQN,
    "shared-dqn": SharedDQN,
    "ppo": PPO,
}


def default_learner(env: Environment) -> Learner | Agent:
    if isinstance(env, MarkovGame):
        return MinimaxQ()
    return PPO() if as_teams(env).adversarial else SharedDQN()


def default_challenger(env: Environment, steps: int) -> Agent:
    """A best-response learner. The DQN is validated eight times."""
    if (teams := as_teams(env)).adversarial and not teams.two_player:
        return as_challenger(PPO())
    return SharedDQN(
        hidden=(128, 128),
        reward_scale=1.0,
        n_step=3,
        parallel=256,
        batch_size=256,
        replay_size=2**17,
        validate_every=max(steps // 8, 1),
    )


def as_challenger(agent: Agent) -> Agent:
    """A frozen opponent needs no magnet, and much entropy would undo a warm start."""
    if not isinstance(agent, PPO):
        return agent
    return dataclasses.replace(
        agent,
        entropy_weight=Geometric(0.03, 0.003),
        barrier_weight=Geometric(0.01, 0.001),
        magnet_weight=0.0,
    )
