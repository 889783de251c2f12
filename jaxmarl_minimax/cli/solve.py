"""`jaxmarl-minimax solve`."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Annotated, TypedDict, cast

import typer

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import options
from jaxmarl_minimax.cli.output import format_probabilities, print_json, print_table

if TYPE_CHECKING:
    from jaxmarl_minimax.envs.markov_game import MarkovGame
    from jaxmarl_minimax.solvers.certificate import GameSolution

_BYTES_AN_OUTCOME = 100  # that a solver needs, beside the game's own tables


class _Answer(TypedDict):
    lower: float
    upper: float
    gap: float
    value: float
    values: list[float]
    row: list[list[float]]
    col: list[list[float]]
    iterations: int


def solve(
    game: options.Game,
    discount: Annotated[float | None, typer.Option(help="Replace the game's own.")] = None,
    horizon: options.Horizon = None,
    settings: options.Settings = None,
    json: options.Json = False,
) -> None:
    """Solve a game exactly, in float64."""
    import jax

    from jaxmarl_minimax.core.memory import check_fits, free_memory

    settings = options.with_game_settings(settings, discount=discount, horizon=horizon)
    game_options = options.parse_game_options("solve", settings)
    with jax.enable_x64(True):
        tables = jm.make(game, **game_options)
        if not isinstance(tables, jm.MarkovGame):
            raise ValueError(f"{game} has no tables to solve; train it instead")
        outcomes = tables.reward.size
        what, needed = f"{game}'s {outcomes:,} outcomes", outcomes * _BYTES_AN_OUTCOME
        check_fits(what, needed, "memory to solve", free_memory(), "use a smaller game")
        answer = _solve_as_matrix(tables) or _solve_by_iteration(game, tables)

    if json:
        names = {"names": vars(tables.names)} if tables.names else {}
        read = {"shape": tables.reward.shape[1:3], "labels": _labels(tables)}
        print_json({**answer, **read, **names}, default=str)
    else:
        print_table(_summary(game, tables, answer))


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
    return _Answer(
        lower=min(lower, value),
        upper=max(upper, value),
        gap=plays * stage.gap.item(),
        value=value,
        values=[value],
        row=[stage.row.tolist()],
        col=[stage.col.tolist()],
        iterations=1,
    )


def _solve_by_iteration(name: str, game: "MarkovGame") -> _Answer:
    import jax

    solution = jax.device_get(jm.solve_game(game))
    if not solution.converged:
        raise ValueError(
            f"{name} {_why_unsolved(solution)}; try a lower --discount, or a --horizon"
        )
    return cast(_Answer, {key: getattr(solution, key).tolist() for key in _Answer.__annotations__})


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


def _labels(game: "MarkovGame") -> dict[str, tuple[Hashable, ...] | None]:
    """Each player's labels, or None if its actions only have their numbers."""
    names = {"row": game.names.row, "col": game.names.col} if game.names else {"row": (), "col": ()}
    return {player: None if x == tuple(range(len(x))) else x for player, x in names.items()}


def _summary(name: str, game: "MarkovGame", answer: _Answer) -> dict[str, str]:
    import numpy as np

    (states, rows, cols, _), names = game.reward.shape, game.names
    start = int(np.asarray(game.initial).argmax())
    size = f"{states:,} state{'s' * (states > 1)}, {rows:,}x{cols:,} actions"
    table = {"game": f"{name}, {size}, discount {game.discount}"}
    if states == 1:
        for title, labels in zip(("row", "column"), _labels(game).values(), strict=True):
            table[f"{title} labels"] = ", ".join(map(str, labels)) if labels else "(none)"
    table |= {
        "value": f"{answer['value']:z.10f}",
        "bounds": f"{answer['lower']:z.10f} to {answer['upper']:z.10f}",
        "gap": f"{answer['gap']:.1e}",
    }
    if states > 1:
        table["likeliest start"] = str(names.states[start] if names else start)
        table["value there"] = f"{answer['values'][start]:z.10f}"
    if others := [i for i, value in enumerate(answer["values"]) if not math.isfinite(value)]:
        first = names.states[others[0]] if names else others[0]
        table["infinite or unproven"] = f"in state {first}" + (
            f" and {len(others) - 1:,} more" if others[1:] else ""
        )
    table["row policy"] = format_probabilities(answer["row"][start], names.row if names else None)
    table["column policy"] = format_probabilities(
        answer["col"][start], names.col if names else None
    )
    return table
