"""Base plus residual as the LeRobot policy type `qoil`. LeRobot finds the classes by these file names."""

from qoil.lerobot_policy.configuration_qoil import QoilConfig

__all__ = ["QoilConfig"]
