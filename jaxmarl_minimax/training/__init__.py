"""Experiments, and the loops that train them."""
