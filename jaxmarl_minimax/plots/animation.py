"""Any episode as a GIF: the game's picture if it has one, the mixed strategies, and the score."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import numpy as np
from jaxtyping import PyTree
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import as_teams
from jaxmarl_minimax.metrics.rollouts import Episode, Episodes, rollout
from jaxmarl_minimax.plots.account import Account, likeliest_actions
from jaxmarl_minimax.plots.curves import COLOURS, figure, plain
from jaxmarl_minimax.plots.gif import save_gif
from jaxmarl_minimax.plots.presentation import Show, presentation_of

_MOST_BARS, _LONGEST_NAME = 12, 18
_PANEL = 2.3  # inches wide
_CHARACTERS_AN_INCH = 12
_MOVES_WATCHED = 100  # of a two-player game, which may never end


class Files(Protocol):
    def __call__(self, name: str, *suffixes: str) -> list[Path]:
        """Where to write the figure of that name, in each format."""


def animate(path: Path | str, played: Episodes, episode: int = 0) -> None:
    """Save one of the episodes that `rollout` recorded as a GIF, with a frame for each move.

    A lone agent's bars are its mixed strategy, with the action that it drew in colour. A larger
    team's are the shares of its agents that took each action, unless the game has a picture.

    Args:
        path: The file.
        played: What `rollout` returned.
        episode: Which of its episodes.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> from jaxmarl_minimax import plots
        >>> env = jm.make("pursuit", agents=3, horizon=2)
        >>> plots.animate("episode.gif", jm.rollout(env, "random"))
    """
    one = _episode(played, episode)
    shown, account = presentation_of(one.env), Account(one)
    teams = list(one.probabilities if shown.has_picture else one.actions)
    colours = {team: COLOURS[i % len(COLOURS)] for i, team in enumerate(one.actions)}
    widths = [shown.size[0]] * shown.has_picture + [_PANEL] * (len(teams) + 1)
    with figure(size=(sum(widths), shown.size[1])) as drawing:
        *panels, score = drawing.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        scenes = [shown.picture(panels.pop(0), one)] if shown.has_picture else []
        scenes += [_bars(x, account, k, colours[k]) for x, k in zip(panels, teams, strict=True)]
        scenes.append(_score(score, account, colours))
        heading = drawing.suptitle("", parse_math=False, size=9)

        def show(step: int) -> None:
            for scene in scenes:
                scene(step)
            over, width = step == one.length, int(_CHARACTERS_AN_INCH * sum(widths))
            state = "" if over else _fitted(account.moves[step].state, width)
            heading.set_text(
                f"{account.ending.capitalize() if over else f'Move {step + 1}'}\n{state} "
            )

        inks = shown.inks and (*shown.inks, *colours.values())
        save_gif(path, drawing, show, shown.frames(one.length), shown.fps, inks)


def snapshot(axes: Axes, played: Episodes, step: int | None = None, episode: int = 0) -> None:
    """Draw one frame of a game's picture, by default the last, to be saved in any format.

    Soccer, the pursuit and the chase have pictures. An environment of your own gets one from a
    method `render(axes, state)`.

    Args:
        axes: Where to draw.
        played: What `rollout` returned.
        step: Which frame, from 0.
        episode: Which of the episodes.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> from jaxmarl_minimax import plots
        >>> env = jm.make("pursuit", agents=3, horizon=2)
        >>> with plots.figure() as drawing:
        ...     plots.snapshot(drawing.subplots(), jm.rollout(env, "random"), step=1)
    """
    one = _episode(played, episode)
    if not (shown := presentation_of(one.env)).has_picture:
        raise ValueError(f"a {type(one.env).__name__} has no picture; give it a method render")
    checks.check_count("step", step := one.length if step is None else step, 0, one.length)
    shown.picture(axes, one)(step)


def play_to_watch(
    env: PyTree, policies: Mapping[str, PyTree], seed: int = 0, steps: int | None = None
) -> Episodes:
    if steps is None and (isinstance(env, MarkovGame) or as_teams(env).two_player):
        steps = _MOVES_WATCHED
    return rollout(env, policies, seed=seed, horizon=steps)


@functools.singledispatch
def draw_policies(env: PyTree, policies: Mapping[str, PyTree], files: Files) -> None:
    """What `plot` shows of trained policies: an episode, unless the environment registers more."""
    animate(files("episode", ".gif")[0], play_to_watch(env, policies))


def _episode(played: Episodes, number: int) -> Episode:
    if not isinstance(played, Episodes):
        raise ValueError(f"played must be what jm.rollout returns, not a {type(played).__name__}")
    return played.episode(number)


def _bars(axes: Axes, account: Account, team: str, colour: str) -> Show:
    names = [_fitted(name, _LONGEST_NAME) for name in account.action_names[team]]
    places = range(count := min(len(names), _MOST_BARS))
    bars = axes.barh(places, 0, height=0.7)
    figures = [axes.text(0, y, "", va="center", color="0.3", size=7) for y in places]
    labels = [axes.text(-0.03, y, "", ha="right", va="center", parse_math=False) for y in places]
    title = axes.set_title("", parse_math=False, color=colour)
    lone = account.moves[0].turns[team].probabilities is not None
    what = "Probability" if lone else "Share of agents"
    axes.set_xlabel(what if count == len(names) else f"{what}: top {count} of {len(names):,}")
    margin = 0.08 + 0.075 * max(map(len, names))  # the names stand inside, so the layout is fixed
    axes.set(xlim=(-margin, 1.25), ylim=(count - 0.4, -0.6), xticks=[0, 1], yticks=[])
    axes.spines["left"].set_position("zero")
    axes.spines["bottom"].set_bounds(0, 1)

    def show(step: int) -> None:
        turn = account.moves[min(step, len(account.moves) - 1)].turns[team]
        taken = [x for x in turn.actions if x is not None]
        shares = np.bincount(taken, minlength=len(names)) / max(len(taken), 1)
        weights = turn.probabilities or shares.tolist()
        for y, action in enumerate(likeliest_actions(weights, turn.actions, count)):
            weight, chosen = weights[action], action in taken
            bars[y].set(width=weight, color=colour if chosen else "0.8")
            figures[y].set(x=weight + 0.03, text=f"{weight:.2f}" if weight else "")
            labels[y].set(text=names[action], weight="bold" if chosen and lone else "normal")
        plays = f" plays {names[taken[0]]}" if lone and taken else ""
        title.set_text(_fitted(team, _LONGEST_NAME) + plays)

    return show


def _score(axes: Axes, account: Account, colours: dict[str, str]) -> Show:
    """Each team's total, once the move that is shown has been paid."""
    totals = {k: [0, *(move.turns[k].total for move in account.moves)] for k in colours}
    lines = {k: axes.plot(x, color=colours[k], label=plain(k))[0] for k, x in totals.items()}
    axes.set(xlabel="Moves", title="Total reward")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.margins(y=0.3)
    axes.autoscale_view()
    axes.autoscale(False)
    legend = axes.legend(loc="upper left", handlelength=1)

    def show(step: int) -> None:
        paid = min(step + 1, len(account.moves))
        for (team, line), label in zip(lines.items(), legend.texts, strict=True):
            line.set_data(range(paid + 1), totals[team][: paid + 1])
            label.set_text(plain(f"{_fitted(team, _LONGEST_NAME)}: {totals[team][paid]:z.4g}"))

    return show


def _fitted(text: str, width: int) -> str:
    """On one line, and no longer than there is room for."""
    line = " ".join("".join(x if x.isprintable() else " " for x in text).split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
