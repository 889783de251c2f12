"""`jaxmarl-minimax watch`."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import plain, print_json, print_table
from jaxmarl_minimax.core import references

if TYPE_CHECKING:
    from jaxtyping import PyTree

    from jaxmarl_minimax.plots.account import Account, Turn
    from jaxmarl_minimax.results.runs import Point, Runs

_MOST_PROBABILITIES = 8


def watch(
    source: Annotated[
        str, typer.Argument(help="A game, as for `train`, or what `train --out` wrote.")
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TEAM=]POLICY",
            help="exact, random, a baseline such as scripted, or MODULE:NAME.  [default: a"
            " folder's own; else exact, a baseline, or random]",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Which episode.")] = 0,
    run: options.Run = None,
    steps: Annotated[
        int | None, typer.Option(help="The most moves.  [default: the horizon; 100 in a game]")
    ] = None,
    horizon: options.Horizon = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="PATH=VALUE", help="Change the game, or choose a folder's grid point."
        ),
    ] = None,
    code: options.Code = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.gif", help="[default: episode.gif, if the game has a picture]"),
    ] = None,
    json: options.Json = False,
) -> None:
    """Play one episode, tell it move by move, and animate it."""
    from jaxmarl_minimax.core import checks
    from jaxmarl_minimax.plots.account import Account
    from jaxmarl_minimax.plots.animation import animate, play_to_watch
    from jaxmarl_minimax.plots.presentation import presentation_of

    if out is not None and out.suffix.lower() != ".gif":
        raise ValueError(f"--out must end in .gif, and {out} does not")
    if steps is not None:
        checks.check_count("steps", steps)
    settings = options.with_game_settings(settings, horizon=horizon)
    if _is_folder(source):
        env, policies = _from_folder(Path(source), policy or [], run, settings, code)
    elif code or run is not None:
        raise ValueError("--run, --env, --learner and --opponent are for a folder; see --policy")
    else:
        env = jm.make(source, **options.parse_game_options("watch", settings))
        policies = _policies(env, _defaults(env) | _named(env, policy or []))
    played = play_to_watch(env, policies, seed, steps)
    account = Account(episode := played.episode(0))
    if gif := out or (presentation_of(env).has_picture and _new_file()):
        gif.expanduser().parent.mkdir(parents=True, exist_ok=True)
        animate(gif, played)

    totals = {team: turn.total for team, turn in account.moves[-1].turns.items()}
    if json:
        moves = [
            {"state": x.state, "teams": {team: turn._asdict() for team, turn in x.turns.items()}}
            for x in account.moves
        ]
        told = {"action_names": account.action_names, "moves": moves, "totals": totals}
        print_json(told | {"terminated": episode.terminated, "gif": str(gif) if gif else None})
        return
    _print_moves(account)
    print_table(
        {"episode": account.ending, "totals": ", ".join(f"{k} {x:z.6g}" for k, x in totals.items())}
        | ({"animation": str(gif)} if gif else {})
    )


def _is_folder(source: str) -> bool:
    """A folder may have a game's name, and then counts only if it holds a sweep."""
    from jaxmarl_minimax.catalogue import GAMES
    from jaxmarl_minimax.results.folder import is_finished

    path = Path(source).expanduser()
    return is_finished(path) if source in GAMES else path.is_dir()


def _from_folder(
    folder: Path,
    wanted: Sequence[str],
    run: int | None,
    settings: list[str] | None,
    code: list[str] | None,
) -> "tuple[PyTree, dict[str, PyTree]]":
    from jaxmarl_minimax.cli.stored import opened
    from jaxmarl_minimax.envs.teams import team_names

    with opened(folder, code, {}) as runs:
        labels, given = runs.result.labels, options.parse_single(settings, labels=True)
        point = {path: given.pop(path) for path in labels.axes | labels.paths if path in given}
        runs = dataclasses.replace(runs, changes=options.only_game_options("watch", given))
        run = runs.seeds[0] if run is None else run
        env = runs.named_env(point, code or ())
        named = _named(env, wanted)
        trained = {x: _trained(runs, point, run, x) for x in team_names(env) if x not in named}
        if trained and not runs.is_sound(point, run):
            raise ValueError(f"the run of seed {run} failed; choose another with --run")
        return env, trained | _policies(env, named)


def _trained(runs: "Runs", point: "Point", run: int, team: str) -> "PyTree":
    """Format 1 kept no network for the opponent, so the error says what else can play."""
    from jaxmarl_minimax.results.rebuild import NotHeld

    try:
        return runs.policy(point, run, team)
    except ValueError as error:
        if isinstance(error, NotHeld) or run not in runs.seeds:
            raise
        raise ValueError(f"{error}; --policy {team}=random plays without it") from error


def _defaults(env: "PyTree") -> dict[str, str]:
    from jaxmarl_minimax.envs.teams import SIDES, as_teams

    if isinstance(env, jm.MarkovGame):
        return dict.fromkeys(SIDES, "exact")
    teams = as_teams(env)
    return {team: next(iter(teams.baselines(team)), "random") for team in teams.names}


def _named(env: "PyTree", wanted: Sequence[str]) -> dict[str, str]:
    """By team, the names that `--policy` gives. One for a team overrides one for all."""
    from jaxmarl_minimax.core import checks
    from jaxmarl_minimax.envs.teams import team_names

    teams, named = team_names(env), dict[str, str]()
    for text in sorted(wanted, key=lambda text: "=" in text):
        team, equals, name = text.rpartition("=")
        if equals:
            checks.check_choice("team", team, teams)
        named |= dict.fromkeys([team] if equals else teams, name)
    return named


def _policies(env: "PyTree", named: Mapping[str, str]) -> "dict[str, PyTree]":
    exact = _solved(env) if "exact" in named.values() else {}

    def policy(team: str, name: str) -> "PyTree":
        if references.is_reference(name):
            return references.function_or_made(name, references.resolve(name), {})
        return exact[team] if name == "exact" else name

    return {team: policy(team, name) for team, name in named.items()}


def _solved(env: "PyTree") -> "dict[str, PyTree]":
    if not isinstance(env, jm.MarkovGame):
        raise ValueError(f"a {type(env).__name__} has no tables to solve, and so no exact policy")
    if not (solution := jm.solve_game(env)).converged:
        raise ValueError("this game could not be solved, as `solve` explains; try --policy random")
    return {"row": solution.row, "col": solution.col}


def _new_file() -> Path:
    paths = (Path("episode.gif" if n == 1 else f"episode-{n}.gif") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _print_moves(account: "Account") -> None:
    turns = [(team, turn) for move in account.moves for team, turn in move.turns.items()]
    cells = [
        (team, account.actions_text(team, x), f"reward {x.reward:z.4g}", f"total {x.total:z.6g}")
        for team, x in turns
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(["", *map(str.ljust, row, widths), _strategy(account.action_names[team], turn)])
        for row, (team, turn) in zip(cells, turns, strict=True)
    )
    for number, move in enumerate(account.moves, 1):
        print(plain(f"move {number}" + (f": {move.state}" if move.state else "")))
        for line in itertools.islice(lines, len(move.turns)):
            print(plain(line.rstrip()))
    print()


def _strategy(names: Sequence[str], turn: "Turn") -> str:
    from jaxmarl_minimax.plots.account import likeliest_actions

    if (weights := turn.probabilities) is None:
        return ""
    shown = [x for x in likeliest_actions(weights, turn.actions, _MOST_PROBABILITIES) if weights[x]]
    others = sum(map(bool, weights)) - len(shown)
    texts = [f"{names[x]}: {weights[x]:.3g}" for x in shown] + [f"{others:,} more"] * (others > 0)
    return f"from {', '.join(texts)}"
