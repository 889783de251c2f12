"""Figures."""

from jaxmarl_minimax.plots.curves import band, figure
from jaxmarl_minimax.plots.soccer import animate_soccer, pitch
from jaxmarl_minimax.plots.tables import cross_play

__all__ = ["animate_soccer", "band", "cross_play", "figure", "pitch"]
