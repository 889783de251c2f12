"""Exact solutions of matrix games and Markov games."""
