"""What a robot senses and accepts, by name."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float32]
type Image = NDArray[np.uint8]  # height x width x RGB


@dataclass(frozen=True)
class Layout:
    state: tuple[str, ...]
    action: tuple[str, ...]
    cameras: dict[str, tuple[int, int]]  # height, width
    fps: int

    def arms(self) -> dict[str, NDArray[np.bool_]]:
        """Which action values each arm owns. LeRobot's two-armed robots prefix theirs with the side."""
        sides = {side: np.char.startswith(self.action, f"{side}_") for side in ("left", "right")}
        two_armed = all(own.any() for own in sides.values()) and (sides["left"] | sides["right"]).all()
        return sides if two_armed else {"arm": np.ones(len(self.action), bool)}

    def measured_at(self, action: int) -> int | None:
        """Where the state holds the joint that this action value drives. An env may rename them, and has them first."""
        if self.action[action] in self.state:
            return self.state.index(self.action[action])
        return action if action < len(self.state) else None

    def differences(self, other: "Layout", mine: str, theirs: str) -> list[str]:
        """One sentence for each way in which the two disagree; `mine` and `theirs` name them."""
        pairs = {
            "state names": (list(self.state), list(other.state)),
            "action names": (list(self.action), list(other.action)),
            "cameras (height, width)": (self.cameras, other.cameras),
            "rates (frames a second)": (self.fps, other.fps),
        }
        return [f"The {what} differ: {a} in {mine}, {b} in {theirs}." for what, (a, b) in pairs.items() if a != b]
