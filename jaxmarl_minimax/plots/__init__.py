"""Figures."""

from jaxmarl_minimax.plots.curves import band, figure, interval
from jaxmarl_minimax.plots.soccer import animate_soccer, pitch
from jaxmarl_minimax.plots.tables import cross_play, heat_map

__all__ = ["animate_soccer", "band", "cross_play", "figure", "heat_map", "interval", "pitch"]
