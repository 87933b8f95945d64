"""A person at the controls, and models of when they take over."""
