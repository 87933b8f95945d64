"""The episode loop, its clocks, and the policies that it runs."""
