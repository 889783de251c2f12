"""Options that commands share, and the `--set` syntax."""

import contextlib
import re
from pathlib import Path
from typing import Annotated

import typer

from jaxmarl_minimax.core.references import is_reference

Game = Annotated[
    str,
    typer.Argument(
        help="A name from `list`, a file, openspiel:NAME(parameters), jaxmarl:NAME, or your own"
        " MODULE:NAME."
    ),
]
Folder = Annotated[Path, typer.Argument(help="What `train --out` wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Run = Annotated[int | None, typer.Option(help="Which of a folder's seeds.  [default: the first]")]
Horizon = Annotated[int | None, typer.Option(help="End the game after this many moves.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a setting, such as env.rows=6."),
]
Show = Annotated[
    list[str] | None,
    typer.Option(metavar="METRIC,...", help="Show only these metrics.  [default: all]"),
]
Code = Annotated[
    list[str] | None,
    typer.Option(
        "--env",
        "--learner",
        "--opponent",
        metavar="MODULE:NAME",
        help="Your own code that the sweep ran with, which a folder does not hold.",
    ),
]


def parse_grid(assignments: list[str] | None, *, labels: bool = False) -> dict[str, list[object]]:
    """Each path's one or more values. A stored sweep's `labels` may be any text."""
    grid: dict[str, list[object]] = {}
    for assignment in assignments or []:
        path, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(
                f"--set takes PATH=VALUE, such as env.discount=0.95, not {assignment!r}"
            )
        if path in grid:
            raise ValueError(f"{path} is set twice")
        grid[path] = [(_parse_label if labels else _parse_value)(path, x) for x in _items(text)]
    return grid


def parse_single(assignments: list[str] | None, *, labels: bool = False) -> dict[str, object]:
    """For a command that sweeps nothing."""
    grid = parse_grid(assignments, labels=labels)
    for path, values in grid.items():
        if len(values) > 1:
            raise ValueError(f"{path} takes one value here, not {len(values)}")
    return {path: value for path, (value,) in grid.items()}


def parse_game_options(command: str, assignments: list[str] | None) -> dict[str, object]:
    """For a command that takes only `env.` settings, with one value each."""
    return only_game_options(command, parse_single(assignments))


def only_game_options(command: str, settings: dict[str, object]) -> dict[str, object]:
    options = take_game_options(settings)
    if settings:
        raise ValueError(f"{command} takes only env. settings, not {', '.join(settings)}")
    return options


def with_game_settings(assignments: list[str] | None, **given: float | None) -> list[str]:
    """`assignments`, and the `env.` settings that were given as options of their own."""
    return [*(assignments or []), *(f"env.{k}={x}" for k, x in given.items() if x is not None)]


def take_game_options[Value](settings: dict[str, Value]) -> dict[str, Value]:
    """Remove the `env.` settings, and return them as options for `make`."""
    paths = [path for path in settings if path.startswith("env.")]
    return {path.removeprefix("env."): settings.pop(path) for path in paths}


def chosen_metrics(show: list[str] | None, names: list[str]) -> list[str]:
    """Those of `names` that `--show` asks for, in its order."""
    from jaxmarl_minimax.core import checks

    chosen = [name for x in show or [] for name in ([x] if x in names else x.split(","))]
    for name in chosen:
        checks.check_choice("metric", name, names)
    return list(dict.fromkeys(chosen)) or names


def format_setting(value: object) -> str:
    """A setting as `--set` would take it."""
    from jaxmarl_minimax.results import settings

    return settings.format_setting(value)


def _items(text: str) -> list[str]:
    """Commas inside brackets do not split."""
    return [item.strip() for item in re.split(r",(?![^(]*\))", text)]


def _parse_label(path: str, text: str) -> object:
    with contextlib.suppress(ValueError):
        return _parse_value(path, text)
    return text


def _parse_value(path: str, text: str) -> object:
    """A number, a word, a tuple such as `(64, 64)`, or a schedule such as `linear(1, 0.1)`."""
    from jaxmarl_minimax.core import checks
    from jaxmarl_minimax.core.schedules import SCHEDULES

    if call := re.fullmatch(r"([\w-]*)\(([^()]*)\)", text):
        inside = call[2].strip().removesuffix(",")
        items: list = [_parse_value(path, x) for x in _items(inside)] if inside else []
        if not call[1]:
            return tuple(items)
        checks.check_choice("schedule", call[1], SCHEDULES)
        schedule = SCHEDULES[call[1]]
        if len(items) != len(schedule.__match_args__):
            raise ValueError(f"{path}: write {call[1]}({', '.join(schedule.__match_args__)})")
        return schedule(*items)
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text) if abs(int(text)) <= checks.LARGEST_COUNT else float(text)
    with contextlib.suppress(ValueError):
        return float(text)
    if not (_is_word(text) or is_reference(text)):
        expected = "numbers, words, tuples such as (64,64), or schedules such as linear(1,0.1)"
        raise ValueError(f"{path} takes {expected}, not {text!r}")
    return {"true": True, "false": False, "auto": None}.get(text.lower(), text)


def _is_word(text: str) -> bool:
    """`3m` is a word, where `1e` and `1-2` are mistyped numbers."""
    return bool(re.fullmatch(r"\w[\w -]*", text)) and not re.fullmatch(r"\d[\d_eE -]*", text)
