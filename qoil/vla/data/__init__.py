"""Demos: finding them, reading them and batching them."""
