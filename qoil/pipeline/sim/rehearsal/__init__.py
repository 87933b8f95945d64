"""The rehearsal rig: simulated arms behind LeRobot's robot interface, and a script that operates them."""
