"""Figures."""

from jaxmarl_minimax.plots import standard_games  # noqa: F401  (it registers their names)
from jaxmarl_minimax.plots.animation import animate, snapshot
from jaxmarl_minimax.plots.chase import animate_chase
from jaxmarl_minimax.plots.curves import band, figure, interval
from jaxmarl_minimax.plots.pursuit import action_field, animate_pursuit
from jaxmarl_minimax.plots.soccer import animate_soccer, pitch
from jaxmarl_minimax.plots.tables import cross_play, heat_map

__all__ = [
    "action_field",
    "animate",
    "animate_chase",
    "animate_pursuit",
    "animate_soccer",
    "band",
    "cross_play",
    "figure",
    "heat_map",
    "interval",
    "pitch",
    "snapshot",
]
