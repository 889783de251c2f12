"""Published settings, by name."""

import dataclasses
import os
from typing import Any

from jaxmarl_minimax import checks
from jaxmarl_minimax.envs.catalogue import make, options_of
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.experiment import DEFAULT_RESTART, Experiment
from jaxmarl_minimax.learners.catalogue import LEARNERS
from jaxmarl_minimax.learners.schedules import Geometric


@dataclasses.dataclass(frozen=True)
class Preset:
    """`matrix_options` apply to matrix games, which are otherwise played once."""

    learner_settings: dict[str, Any]
    steps: int
    restart: float = 0.0
    matrix_options: dict[str, Any] = dataclasses.field(default_factory=dict)


PRESETS = {
    "default": Preset({}, steps=1_000_000, restart=DEFAULT_RESTART),
    "classic": Preset(
        {"step_size": 0.1, "exploration": 0.1, "initial_noise": 1.0},
        steps=100,
        matrix_options={"repeated": True, "discount": 0.99},
    ),
    "littman": Preset(
        {"step_size": Geometric(1.0, 0.01), "exploration": 0.2, "initial_value": 1.0},
        steps=1_000_000,
    ),
}


def preset(
    name: str,
    game: str | os.PathLike[str] | MarkovGame,
    *,
    learner: str = "minimax-q",
    opponent: Any = "self",
    **options: Any,
) -> Experiment:
    """An experiment with the settings `"default"`, `"classic"` or `"littman"`.

    Args:
        name: The preset.
        game: A name or a file, as for `make`, or a game, which is used as it is.
        learner: A learner's name, such as `"q-learning"`.
        opponent: As for `Experiment`, or a learner's name. It takes the preset's settings too.
        **options: For `make`. They override the preset's own.
    """
    checks.check_choice("preset", name, PRESETS)
    checks.check_choice("learner", learner, LEARNERS)
    chosen = PRESETS[name]
    if isinstance(opponent, str):
        checks.check_choice("opponent", opponent, ["self", "random", *LEARNERS])
        opponent = (
            LEARNERS[opponent](**chosen.learner_settings) if opponent in LEARNERS else opponent
        )
    if isinstance(game, str | os.PathLike):
        own = chosen.matrix_options if "repeated" in options_of(game) else {}
        game = make(game, **own | options)
    elif options:
        raise ValueError(f"{', '.join(options)} can only be set for a game given by name or file")
    return Experiment(game, LEARNERS[learner](**chosen.learner_settings), opponent, chosen.restart)
