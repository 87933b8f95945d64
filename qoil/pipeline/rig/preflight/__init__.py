"""What can be settled before an arm moves: devices, limits and plans against the demos, and a fitted recipe."""
