"""Learners by name."""

from typing import Any

from jaxmarl_minimax.learners.deep.minimax_dqn import MinimaxDQN
from jaxmarl_minimax.learners.deep.shared_dqn import SharedDQN
from jaxmarl_minimax.learners.tabular.joint_action import JointActionLearner
from jaxmarl_minimax.learners.tabular.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.tabular.q_learning import QLearning
from jaxmarl_minimax.learners.tabular.wolf_phc import WolfPHC

LEARNERS: dict[str, Any] = {
    "minimax-q": MinimaxQ,
    "q-learning": QLearning,
    "joint-action": JointActionLearner,
    "wolf-phc": WolfPHC,
    "minimax-dqn": MinimaxDQN,
    "shared-dqn": SharedDQN,
}
