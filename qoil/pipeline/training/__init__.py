"""From episodes to new weights."""
