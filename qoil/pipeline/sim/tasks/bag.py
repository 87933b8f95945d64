"""Bag assembly: one arm holds a bag open, the other puts two items in, and the bag is lifted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoil.pipeline.sim.bag_scene import TABLE_HEIGHT, BagScene
from qoil.pipeline.sim.hand import CLOSE, GENTLE, OPEN
from qoil.pipeline.sim.skills import METRES_PER_STEP, carry, grasp, steps_to_carry, steps_to_grasp
from qoil.pipeline.sim.task import Task, View

ITEMS = ("green", "blue")
HANDLE = "handle"
HANDLE_WIDTH = 0.02
OPEN_MOUTH = 0.10
ROOM_TO_DROP = 0.08
LIFT = 0.10
DROP_HEIGHT = TABLE_HEIGHT + 0.23
STEPS_TO_CLOSE = 10
RIM = TABLE_HEIGHT + 0.17
HOLDING_SPOT = np.array([0, -0.25, RIM + 0.005])
LOOKOUT = np.array([0, 0.22, DROP_HEIGHT])


class Bag(Task):
    stages = ("handle held", "mouth open", "first item in", "second item in", "bag lifted")
    objects = (HANDLE, "bag", *ITEMS)
    arms = ("left", "right")
    views = (View("agentview", (0.62, 0.0, 1.38), (0.0, 0.0, 0.93)),)

    def build(self, **options: Any) -> Any:
        return BagScene(**options)

    def reset(self) -> None:
        super().reset()
        self._offered: set[str] = set()

    def stage(self) -> int:
        # An item counts only if one arm brought it over the mouth while the other held the bag open.
        for holder, packer in (self.hands, self.hands[::-1]):
            if holder.holds(HANDLE) and self._mouth() > ROOM_TO_DROP:
                self._offered |= {item for item in ITEMS if packer.holds(item) and self._over_bag(item, margin=0.03)}
        held = any(hand.holds(HANDLE) for hand in self.hands)
        packed = sum(self._inside(item) for item in self._offered)
        if packed == len(ITEMS) and held and self._lifted() > LIFT:
            return 5
        if packed:
            return 2 + packed
        return held + (held and self._mouth() > OPEN_MOUTH)

    def expert(self) -> NDArray:
        return np.concatenate([self._hold(), self._pack()])

    def steps_to_go(self) -> float:
        holder, packer = self.hands
        steps = 0.0 if holder.holds(HANDLE) else steps_to_grasp(holder, self.position(HANDLE), HANDLE_WIDTH)
        hand, drop = packer.position, self._drop_point()
        left = [item for item in self._items_left() if not self._falling(item)]
        for item in left:
            steps += steps_to_carry(self.position(item), drop)
            if not packer.holds(item):
                steps += steps_to_carry(hand, self.position(item)) + STEPS_TO_CLOSE
            hand = drop
        metres = max(LOOKOUT[1] - hand[1], 0) + LIFT - self._lifted()
        if left:  # a bag that is shut, or lifted too soon, must be put right first
            metres += max(ROOM_TO_DROP - self._mouth(), 0) + 6 * max(self._lifted() - 0.005, 0)
        return steps + metres / METRES_PER_STEP

    def _hold(self) -> NDArray:
        holder, packer = self.hands
        if not holder.holds(HANDLE):
            return grasp(holder, self.position(HANDLE), HANDLE_WIDTH, hover=0.06, slack=0.006)
        if not self._items_left() and (packer.position[1] > LOOKOUT[1] - 0.06 or self._lifted() > 0.02):
            return np.array([0, 0, GENTLE, CLOSE])
        spot = HOLDING_SPOT.copy()
        if self._lifted() < 0.01:
            spot[1] = np.clip(self.position("bag")[1] - 0.14, spot[1] - 0.15, spot[1])
        return np.array([*holder.towards(spot + holder.position - self.position(HANDLE)), CLOSE])

    def _pack(self) -> NDArray:
        packer, drop = self.hands[1], self._drop_point()
        left = self._items_left()
        if not left or self._falling(left[0]):
            return np.array([*packer.towards(LOOKOUT), OPEN])
        if not packer.holds(left[0]):
            # After each drop it draws back to where its camera shows what is left on the table.
            if packer.position[1] < min(self.position(left[0])[1], LOOKOUT[1]) - 0.07 and packer.position[2] > RIM:
                return np.array([*packer.towards(LOOKOUT), OPEN])
            return grasp(packer, self.position(left[0]), hover=0.12)
        if self._mouth() < ROOM_TO_DROP or not self.hands[0].holds(HANDLE):
            return carry(packer, drop + np.array([0, 0.1, 0]), DROP_HEIGHT - 0.02)
        if np.linalg.norm((self.position(left[0]) - drop)[:2]) < 0.03:
            return np.array([*packer.towards(drop), OPEN])
        return carry(packer, drop, DROP_HEIGHT - 0.02)

    def _items_left(self) -> list[str]:
        """The one in hand comes first."""
        return sorted(
            (item for item in ITEMS if not self._inside(item)), key=lambda item: not self.hands[1].holds(item)
        )

    def _drop_point(self) -> NDArray:
        return np.array([*(self.position("bag") + self.rotation("bag") @ [0, 0.015, 0])[:2], DROP_HEIGHT])

    def _mouth(self) -> float:
        """Metres between the panels' top edges."""
        edges = [self.position(name) + 0.11 * self.rotation(name)[:, 2] for name in ("near_panel", "far_panel")]
        return float(np.linalg.norm(edges[0] - edges[1]))

    def _lifted(self) -> float:
        return float(self.position("bag")[2] - TABLE_HEIGHT)

    def _in_bag_frame(self, point: NDArray) -> NDArray:
        return (point - self.position("bag")) @ self.rotation("bag")

    def _over_bag(self, item: str, margin: float = 0.0) -> bool:
        x, y, _ = self._in_bag_frame(self.position(item))
        return bool(abs(x) < 0.1 + margin and abs(y) < 0.07 + margin)

    def _falling(self, item: str) -> bool:
        return self._over_bag(item) and not self.hands[1].holds(item) and self._mouth() > ROOM_TO_DROP

    def _inside(self, item: str) -> bool:
        return self._over_bag(item) and bool(0 < self._in_bag_frame(self.position(item))[2] < 0.1)
