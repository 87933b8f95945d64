"""The commands, the recipe, the run folder and the episode loop."""
