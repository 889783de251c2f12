"""Published settings, by name."""

import dataclasses
from typing import Any

from jaxmarl_minimax import checks
from jaxmarl_minimax.envs.catalogue import make, options_of
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.experiment import DEFAULT_RESTART, Experiment
from jaxmarl_minimax.learners.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.schedules import Geometric


@dataclasses.dataclass(frozen=True)
class Preset:
    """`matrix_options` apply to the catalogue's matrix games, which are otherwise played once."""

    learner: MinimaxQ
    steps: int
    restart: float = 0.0
    matrix_options: dict[str, Any] = dataclasses.field(default_factory=dict)


PRESETS = {
    "default": Preset(MinimaxQ(), steps=1_000_000, restart=DEFAULT_RESTART),
    "classic": Preset(
        MinimaxQ(step_size=0.1, exploration=0.1, initial_noise=1.0),
        steps=100,
        matrix_options={"repeated": True, "discount": 0.99},
    ),
    "littman": Preset(
        MinimaxQ(step_size=Geometric(1.0, 0.01), exploration=0.2, initial_value=1.0),
        steps=1_000_000,
    ),
}


def preset(
    name: str, game: str | MarkovGame, *, opponent: Any = "self", **options: Any
) -> Experiment:
    """An experiment with the settings `"default"`, `"classic"` or `"littman"`.

    Args:
        name: The preset.
        game: A name from the catalogue, or a game, which is used as it is.
        opponent: As for `Experiment`.
        **options: For `make`. They override the preset's own.
    """
    checks.check_choice("preset", name, PRESETS)
    chosen = PRESETS[name]
    if isinstance(game, str):
        own = chosen.matrix_options if "repeated" in options_of(game) else {}
        game = make(game, **own | options)
    elif options:
        raise ValueError(f"{', '.join(options)} can only be set for a game from the catalogue")
    return Experiment(game, chosen.learner, opponent, chosen.restart)
