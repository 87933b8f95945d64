"""Fits the simulated operator to recorded takeovers."""
