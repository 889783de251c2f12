"""Settings, by name."""

import dataclasses
import os
from collections.abc import Mapping

from jaxtyping import PyTree

from jaxmarl_minimax.catalogue import make, options_of
from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import DEFAULT_STEPS, Agent, Hooks
from jaxmarl_minimax.core.schedules import Geometric, Linear, Ramp
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.envs.teams import Environment, as_teams
from jaxmarl_minimax.learners.catalogue import LEARNERS, default_learner
from jaxmarl_minimax.learners.deep.shared_dqn import SharedDQN
from jaxmarl_minimax.learners.tabular.base import TabularLearner
from jaxmarl_minimax.learners.tabular.player import Learner
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.players import Opponent


@dataclasses.dataclass(frozen=True)
class Preset:
    """Settings for one `family` of learners. Environments that have the `options` take them too."""

    env: type = object
    family: type = object
    learner_settings: dict[str, object] = dataclasses.field(default_factory=dict)
    options: dict[str, object] = dataclasses.field(default_factory=dict)
    restart: float | None = None
    steps: int | None = None
    episodes: int | None = None

    @staticmethod
    def named(name: str) -> "Preset":
        checks.check_choice("preset", name, PRESETS)
        return PRESETS[name]

    def make(self, game: str | os.PathLike[str], options: Mapping[str, object]) -> Environment:
        own = self.options if self.options.keys() <= options_of(game).keys() else {}
        return make(game, **{**own, **options})

    def settings_for(self, kind: object) -> dict[str, object]:
        in_family = isinstance(kind, type) and issubclass(kind, self.family)
        return self.learner_settings if in_family else {}

    def player(self, kind: type) -> PyTree:
        return kind(**self.settings_for(kind))


PRESETS = {
    "default": Preset(),
    "classic": Preset(
        MarkovGame,
        TabularLearner,
        {"step_size": 0.1, "exploration": 0.1, "initial_value": 0.0, "initial_noise": 1.0},
        {"repeated": True, "discount": 0.99},
        restart=0.0,
        steps=100,
    ),
    "littman": Preset(
        MarkovGame,
        TabularLearner,
        {"step_size": Geometric(1.0, 0.01), "exploration": 0.2, "initial_value": 1.0},
        restart=0.0,
    ),
    "naive": Preset(
        Pursuit,
        SharedDQN,
        {
            "network": "mlp",
            "learning_rate": 1e-3,
            "max_gradient_norm": 10.0,
            "exploration": Ramp(1.0, 0.1, 0.3),
            "reward_scale": 1.0,
            "huber": True,
            "double": False,
            "n_step": 1,
            "discount": 0.99,
            "validate_every": 0,
        },
        {"collision_penalty": 1.0, "collision_ends": "all"},
    ),
    # Much exploration and a mild penalty give every size a steady sense of its risk.
    "any-size": Preset(
        Pursuit,
        SharedDQN,
        {
            "learning_rate": Linear(2e-3, 0.0),
            "exploration": Ramp(1.0, 0.43, 0.1),
            "reward_scale": 0.1,
            "validate_every": 2000,
        },
        {"training_sizes": (8, 16, 32, 64), "collision_penalty": 36.0},
        steps=100_000,
    ),
    "smooth": Preset(Pursuit, options={"travel_weight": 3.0}),
    # Collisions are too rare to learn from, so near misses cost too, and little exploration is
    # needed. A large crowd jams, and the target ploughs into it, unless it is paid to flow along
    # and to step aside. Less exploration or a milder penalty packs it tighter, and less safely.
    "thousand": Preset(
        Pursuit,
        SharedDQN,
        {
            "learning_rate": Linear(3e-3, 0.0),
            "exploration": Geometric(0.1, 0.004),
            "reward_scale": 0.2,
            "double": False,
            "n_step": 1,
            "parallel": 1024,
            "discount": 0.93,
            "validate_every": 0,
        },
        {
            "agents": 1024,
            "sensor": "ranges",
            "horizon": 400,
            "collision_ends": "collided",
            "training_sizes": (8, 64, 256, 1024),
            "near_miss_penalty": 80.0,
            "flocking_weight": 10.5,
            "yielding_weight": 0.8,
            "gathering_weight": 0.4,
            "spacing_weight": 0.0,
            "evenness_weight": 0.0,
        },
        steps=30_000,
        episodes=4,
    ),
}
TABULAR_STEPS, NETWORK_STEPS = 1_000_000, DEFAULT_STEPS


def preset(
    name: str,
    game: str | os.PathLike[str] | Environment,
    *,
    learner: str | Learner | Agent | None = None,
    opponent: Opponent = "self",
    player: str | None = None,
    **options: object,
) -> Experiment:
    """An experiment with named settings.

    Args:
        name: `"default"`; `"classic"` or `"littman"`, for tabular learners; or `"naive"`,
            `"any-size"`, `"smooth"` or `"thousand"`, for the pursuit.
        game: A name or a file, as for `make`, or an environment, which is used as it is.
        learner: A learner's name, such as `"q-learning"`, or a learner, which is used as it is. By
            default, `Experiment`'s choice.
        opponent: As for `Experiment`, or a learner's name. It takes the preset's settings too.
        player: As for `Experiment`.
        **options: For `make`. They override the preset's own.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.preset("littman", "soccer", opponent="random")
        >>> experiment.learner.step_size, experiment.learner.exploration
        (Geometric(start=1.0, end=0.01), 0.2)
    """
    chosen = Preset.named(name)
    if isinstance(learner, str):
        checks.check_choice("learner", learner, LEARNERS)
    if isinstance(game, str | os.PathLike):
        game = chosen.make(game, options)
    elif options:
        raise ValueError(f"{', '.join(options)} can only be set for a game given by name or file")

    if isinstance(opponent, str):
        checks.check_choice("opponent", opponent, ["self", "random", *LEARNERS, *_baselines(game)])
        opponent = chosen.player(LEARNERS[opponent]) if opponent in LEARNERS else opponent
    if learner is None or isinstance(learner, str):
        own = chosen.player(LEARNERS[learner] if learner else type(default_learner(game)))
    else:
        own = learner
    if not isinstance(game, chosen.env):
        raise ValueError(f"the {name} preset is for a {chosen.env.__name__}, which this is not")
    if not issubclass(type(own), chosen.family):
        raise ValueError(f"the {name} preset has no settings for {type(own).__name__}")
    return Experiment(game, own, opponent, chosen.restart, chosen.episodes, player=player)


def steps_for(name: str, experiment: Experiment) -> int:
    """How long the command line runs a preset."""
    if steps := PRESETS[name].steps:
        return steps
    if not has_network(experiment):
        return TABULAR_STEPS
    teams, players = as_teams(experiment.env).teams, experiment.players.items()
    return max(Hooks(x).default_steps(teams[k]) for k, x in players if isinstance(x, Agent))


def has_network(experiment: Experiment) -> bool:
    return any(isinstance(player, Agent) for player in experiment.players.values())


def _baselines(env: Environment) -> list[str]:
    if isinstance(env, MarkovGame):
        return []
    teams = as_teams(env)
    return list(dict.fromkeys(name for team in teams.names for name in teams.baselines(team)))
