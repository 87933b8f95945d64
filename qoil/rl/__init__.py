"""Learning from takeovers: replay, critics and losses. Knows no robot and no VLA."""
