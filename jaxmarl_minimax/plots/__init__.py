"""Figures."""

from jaxmarl_minimax.plots.curves import band, figure

__all__ = ["band", "figure"]
