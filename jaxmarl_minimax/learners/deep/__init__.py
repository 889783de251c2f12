"""Agents that learn with a network."""
