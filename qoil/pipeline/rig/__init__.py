"""Real arms, through LeRobot's drivers, with a person taking over."""
