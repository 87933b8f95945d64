"""Base plus residual as the LeRobot policy type `qoil`. LeRobot finds the classes by these file names."""

from qoil.lerobot_policy.configuration_qoil import QoilConfig
from qoil.vla.draccus_unions import accept_unions

__all__ = ["QoilConfig"]

accept_unions()  # LeRobot's commands load a plugin before they parse their arguments
