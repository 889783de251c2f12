"""Options that commands share, and the `--set` syntax."""

import re
from typing import Annotated, Any

import typer

Game = Annotated[str, typer.Argument(help="A name from `list`, such as soccer.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a setting, such as env.rows=6."),
]


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in assignments or []:
        path, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(
                f"--set takes PATH=VALUE, such as env.discount=0.95, not {assignment!r}"
            )
        if path in settings:
            raise ValueError(f"{path} is set twice")
        settings[path] = _parse_value(path, text)
    return settings


def take_game_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the `env.` settings, and return them as options for `make`."""
    paths = [path for path in settings if path.startswith("env.")]
    return {path.removeprefix("env."): settings.pop(path) for path in paths}


def spell(value: Any) -> str:
    """A setting as `--set` would take it."""
    from jaxmarl_minimax.learners.schedules import SCHEDULES

    for name, schedule in SCHEDULES.items():
        if isinstance(value, schedule):
            return f"{name}({','.join(map(str, vars(value).values()))})"
    return "auto" if value is None else str(value).lower()


def _parse_value(path: str, text: str) -> Any:
    """A number, true, false, auto, or a schedule such as `linear(1, 0.1)`."""
    from jaxmarl_minimax import checks
    from jaxmarl_minimax.learners.schedules import SCHEDULES

    if call := re.fullmatch(r"([\w-]+)\((.*)\)", text):
        checks.check_choice("schedule", call[1], SCHEDULES)
        schedule, numbers = SCHEDULES[call[1]], call[2].split(",")
        if len(numbers) != len(schedule.__match_args__):
            raise ValueError(f"{path}: write {call[1]}({', '.join(schedule.__match_args__)})")
        return schedule(*(_parse_value(path, number.strip()) for number in numbers))
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text == "auto":
        return None
    try:
        number = float(text)
    except ValueError:
        expected = "one number, true, false, or a schedule such as linear(1,0.1)"
        raise ValueError(f"{path} takes {expected}, not {text!r}") from None
    return int(number) if re.fullmatch(r"[+-]?\d{1,9}", text) else number
