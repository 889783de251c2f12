"""Learners that keep a table over the states of a Markov game."""
