"""Trials, their scores, and comparisons of methods."""
