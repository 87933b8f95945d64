"""Pieces of the scripted experts. Each is a function of the present state, so it recovers from anywhere."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qoil.pipeline.sim.hand import CLOSE, GENTLE, OPEN, RADIANS_PER_UNIT, Hand

METRES_PER_STEP = 0.008
RADIANS_PER_STEP = 0.06


def grasp(
    hand: Hand, point: NDArray, width: float = 0.04, hover: float = 0.08, slack: float = 0.0, aligned: bool = True
) -> NDArray:
    """x, y, z and grip to pinch something `width` across at `point`, coming from `hover` above it.

    `slack` is how much further off than usual the hand may be.
    """
    offset = point - hand.position
    sideways = np.linalg.norm(offset[:2]) - slack
    if aligned and sideways < 0.015 and abs(offset[2]) < 0.012 + slack and hand.opening > width - 0.01:
        return np.array([*hand.towards(point), CLOSE])
    # Come down a funnel, and only once the object would fit between the fingers.
    height = np.clip(3 * (sideways - 0.012), 0, hover)
    if not aligned or hand.opening < width + 0.02:
        height = max(height, 0.05)
    return np.array([*hand.towards([*point[:2], point[2] + height]), OPEN])


def steps_to_grasp(hand: Hand, point: NDArray, width: float = 0.04) -> float:
    offset = point - hand.position
    closing = 6 if hand.opening > width - 0.01 else 14
    return float(np.linalg.norm(offset[:2]) + abs(offset[2])) / METRES_PER_STEP + closing


def carry(hand: Hand, target: ArrayLike, clear: float) -> NDArray:
    """x, y, z and grip towards `target`, moving sideways less the further the hand is below height `clear`."""
    motion = hand.towards(target)
    below = np.clip((clear - hand.position[2]) / 0.04, 0, 1)
    return np.array([*((1 - below) * motion + below * np.array([0, 0, GENTLE])), CLOSE])


def steps_to_carry(start: NDArray, target: NDArray) -> float:
    offset = target - start
    return float(np.linalg.norm(offset[:2]) + abs(offset[2])) / METRES_PER_STEP


def with_turn(action: NDArray, angle: float) -> NDArray:
    """Add a yaw that turns through `angle` to an action of x, y, z and grip."""
    return np.insert(action, 3, np.clip(angle / RADIANS_PER_UNIT, -0.4, 0.4))


def wrap(angle: float, period: float) -> float:
    """The equivalent angle nearest to zero."""
    return (angle + period / 2) % period - period / 2
