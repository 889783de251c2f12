"""`jaxmarl-minimax list`."""

from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import print_json, print_table
from jaxmarl_minimax.core.references import arguments_of


def catalogue(json: options.Json = False) -> None:
    """List games, learners and presets."""
    from jaxmarl_minimax.catalogue import GAMES
    from jaxmarl_minimax.learners.catalogue import LEARNERS
    from jaxmarl_minimax.training.presets import PRESETS

    presets = {
        name: x.learner_settings
        | x.options
        | _given(restart=x.restart, steps=x.steps, episodes=x.episodes)
        for name, x in PRESETS.items()
    }
    sections = {
        "games": {name: arguments_of(build) for name, build in GAMES.items()},
        "learners": {name: arguments_of(build) for name, build in LEARNERS.items()},
        "presets": presets,
    }
    if json:
        print_json(sections, default=options.format_setting)
        return
    for title, entries in sections.items():
        print(title.capitalize())
        print_table(
            {
                f"  {name}": " ".join(
                    f"{key}={options.format_setting(x)}" for key, x in settings.items()
                )
                for name, settings in entries.items()
            }
        )


def _given(**settings: object) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}
