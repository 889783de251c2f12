"""Learners by name."""

from typing import Any

from jaxmarl_minimax.learners.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.rivals import JointActionLearner, QLearning, WolfPHC

LEARNERS: dict[str, Any] = {
    "minimax-q": MinimaxQ,
    "q-learning": QLearning,
    "joint-action": JointActionLearner,
    "wolf-phc": WolfPHC,
}
