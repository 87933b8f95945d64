"""A point robot in a maze, and maps of what it has learned."""
