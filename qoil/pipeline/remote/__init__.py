"""The VLA and the learner on another machine, over HTTP. The robot's PC keeps the episodes."""
