"""Learners by name."""

from typing import Any

from jaxmarl_minimax.learners.minimax_dqn import MinimaxDQN
from jaxmarl_minimax.learners.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.rivals import JointActionLearner, QLearning, WolfPHC
from jaxmarl_minimax.learners.shared_dqn import SharedDQN

LEARNERS: dict[str, Any] = {
    "minimax-q": MinimaxQ,
    "q-learning": QLearning,
    "joint-action": JointActionLearner,
    "wolf-phc": WolfPHC,
    "minimax-dqn": MinimaxDQN,
    "shared-dqn": SharedDQN,
}
