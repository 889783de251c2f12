"""`jaxmarl-minimax solve`."""

import math
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import format_probabilities, print_json, print_table

if TYPE_CHECKING:
    import numpy as np

    from jaxmarl_minimax.core.numbered import NumberedGame
    from jaxmarl_minimax.envs.markov_game import MarkovGame
    from jaxmarl_minimax.envs.names import Names
    from jaxmarl_minimax.solvers.certificate import GameSolution

_BYTES_AN_OUTCOME = 100  # that a solver needs, beside the game's own tables
_MOST_STATES_IN_JSON = 2**20
_FIELDS = "lower", "upper", "gap", "value", "values", "row", "col", "iterations"

_Answer = dict[str, "np.ndarray"]  # of `_FIELDS`
_Findings = tuple[_Answer, dict[str, object], dict[str, str]]  # with more for JSON, and a summary


def solve(
    game: options.Game,
    discount: Annotated[float | None, typer.Option(help="Replace the game's own.")] = None,
    horizon: options.Horizon = None,
    settings: options.Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save every state's value and policies.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Solve a game exactly."""
    import jax
    import numpy as np

    from jaxmarl_minimax.core.files import atomic_write

    if out and (out := out.expanduser()).exists():
        raise FileExistsError(f"{out} already exists")
    settings = options.with_game_settings(settings, discount=discount, horizon=horizon)
    game_options = options.parse_game_options("solve", settings)
    with jax.enable_x64(True):
        made = jm.make(game, **game_options)
        found = _of_tables(game, made) if isinstance(made, jm.MarkovGame) else None
    # Functions are written for JAX's own mode, in which the policies also take half the memory.
    answer, about, summary = found or _of_functions(game, jm.make(game, **game_options))

    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(out) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **answer)
    if json:
        brief = len(answer["values"]) > _MOST_STATES_IN_JSON
        fields = {k: x.tolist() for k, x in answer.items() if not (brief and x.ndim)}
        print_json(fields | about, default=str)
    else:
        print_table(summary)


def _of_tables(name: str, game: "MarkovGame") -> _Findings:
    import numpy as np

    from jaxmarl_minimax.core.memory import check_fits, free_memory

    outcomes = game.reward.size
    what, needed = f"{name}'s {outcomes:,} outcomes", outcomes * _BYTES_AN_OUTCOME
    check_fits(what, needed, "memory to solve", free_memory(), "use a smaller game")
    answer, names = _solve_as_matrix(game) or _solve_by_iteration(name, game), game.names
    about: dict[str, object] = {"shape": game.reward.shape[1:3], "labels": _labels(names)}
    summary = _summary(name, game.discount, answer, int(np.asarray(game.initial).argmax()), names)
    return answer, about | ({"names": vars(names)} if names else {}), summary


def _of_functions(name: str, game: object) -> _Findings:
    from jaxmarl_minimax.solvers.gauss_seidel.tabulation import likeliest_start

    if not hasattr(game, "state_count"):
        raise ValueError(f"{name} has no tables to solve, nor numbered states; train it instead")
    game = cast("NumberedGame", game)
    answer, start = _solve_by_iteration(name, game), int(likeliest_start(game))
    shape = [answer[player].shape[1] for player in ("row", "col")]
    there = {key: answer[key][start].tolist() for key in ("values", "row", "col")}
    about: dict[str, object] = {
        "shape": shape,
        "labels": {"row": None, "col": None},
        "start": {
            "state": start,
            "value": there["values"],
            "row": there["row"],
            "col": there["col"],
        },
    }
    return answer, about, _summary(name, game.discount, answer, start, None)


def _solve_as_matrix(game: "MarkovGame") -> _Answer | None:
    """The answer if the game is one matrix, played once or for ever: far less to compile."""
    import jax
    import numpy as np

    if len(game.initial) > 1 or game.masked:
        return None
    reward, prob, terminal, discount = jax.device_get(
        (game.reward, game.prob, game.terminal, game.discount)
    )
    if not (terminal.all() or (discount < 1 and not terminal.any())):
        return None
    plays = 1 if terminal.all() else 1 / (1 - discount.item())
    payoff = np.average(reward[0], -1, prob[0])
    stage = jax.device_get(jm.solve_matrix(payoff))
    value = plays * stage.value.item()
    lower, upper = plays * (stage.row @ payoff).min(), plays * (payoff @ stage.col).max()
    if not np.isfinite(value):
        return None
    bounds = min(lower, value), max(upper, value), plays * stage.gap.item()
    found = *bounds, value, [value], [stage.row], [stage.col], 1
    return dict(zip(_FIELDS, map(np.asarray, found), strict=True))


def _solve_by_iteration(name: str, game: "MarkovGame | NumberedGame") -> _Answer:
    import numpy as np

    solution = jm.solve_game(game)
    if not solution.converged:
        advice = "a lower --discount" + ", or a --horizon" * isinstance(game, jm.MarkovGame)
        raise ValueError(f"{name} {_why_unsolved(solution)}; try {advice}")
    return {key: np.asarray(getattr(solution, key)) for key in _FIELDS}


def _why_unsolved(solution: "GameSolution") -> str:
    lower, upper = solution.lower.item(), solution.upper.item()
    if math.isinf(lower) and lower == upper:
        return f"has no finite value: play can go on for ever, and the total tends to {lower}"
    if math.isinf(solution.gap):
        return f"may have no finite value: it is only shown to lie from {lower:.4g} to {upper:.4g}"
    if not math.isnan(solution.gap):
        return f"did not converge: its value is only shown to lie from {lower:.10g} to {upper:.10g}"
    return (
        f"did not converge: after {solution.iterations:,} iterations a value still moved by"
        f" {solution.residual:.2g}"
    )


def _labels(names: "Names | None") -> dict[str, tuple[Hashable, ...] | None]:
    """Each player's labels, or None if its actions only have their numbers."""
    given = {"row": names.row, "col": names.col} if names else {"row": (), "col": ()}
    return {player: None if x == tuple(range(len(x))) else x for player, x in given.items()}


def _summary(
    name: str, discount: object, answer: _Answer, start: int, names: "Names | None"
) -> dict[str, str]:
    import numpy as np

    (states, rows), cols, values = answer["row"].shape, answer["col"].shape[1], answer["values"]
    size = f"{states:,} state{'s' * (states > 1)}, {rows:,}x{cols:,} actions"
    table = {"game": f"{name}, {size}, discount {discount}"}
    if states == 1:
        for title, labels in zip(("row", "column"), _labels(names).values(), strict=True):
            table[f"{title} labels"] = ", ".join(map(str, labels)) if labels else "(none)"
    digits = "z.7f" if values.dtype == np.float32 else "z.10f"
    value, lower, upper, gap = (answer[key].item() for key in ("value", "lower", "upper", "gap"))
    table |= {
        "value": f"{value:{digits}}",
        "bounds": f"{lower:{digits}} to {upper:{digits}}",
        "gap": f"{gap:.1e}",
    }
    if states > 1:
        table["likeliest start"] = str(names.states[start] if names else start)
        table["value there"] = f"{values[start].item():{digits}}"
    if others := np.flatnonzero(~np.isfinite(values)).tolist():
        first = names.states[others[0]] if names else others[0]
        table["infinite or unproven"] = f"in state {first}" + (
            f" and {len(others) - 1:,} more" if others[1:] else ""
        )
    table["row policy"] = format_probabilities(answer["row"][start], names.row if names else None)
    table["column policy"] = format_probabilities(
        answer["col"][start], names.col if names else None
    )
    return table
