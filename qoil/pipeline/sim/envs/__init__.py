"""LeRobot's envs as the robot."""
