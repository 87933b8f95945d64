"""Make a half-working VLA reliable from an operator's takeovers."""
