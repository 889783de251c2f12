"""Learners by name."""

from jaxmarl_minimax.core.agent import Agent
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


def default_challenger(steps: int) -> Agent:
    """A best-response learner, validated eight times."""
    return SharedDQN(
        hidden=(128, 128),
        reward_scale=1.0,
        n_step=3,
        parallel=256,
        batch_size=256,
        replay_size=2**17,
        validate_every=max(steps // 8, 1),
    )
