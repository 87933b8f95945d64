"""The device edge: a servo bus, USB cameras and a SpaceMouse's reports, as unreliable as the real ones."""

import time
from collections import defaultdict, deque
from types import SimpleNamespace

import cv2
import numpy as np

CENTRE = 2047.5
DEGREES_PER_COUNT = 360 / 4095
REST = np.array([0, -104, 97, 70, 0])  # how an SO-101 lies without power
SAG = np.array([0, 2.5, 1.5, 0.5, 0])  # how far gravity pulls each joint off its goal, once it is lifted
TIMEOUT = 0.05


class ServoBus:
    """An SO-101's six servos. They lag and sag, and the bus loses packets and answers late."""

    real_time = False  # whether lost and late packets cost the time that they would

    def __init__(self, seed=0, drop_chance=0.01):
        self.random, self.drop_chance = np.random.default_rng(seed), drop_chance
        self.servos = {number: defaultdict(int, model_number=777, max_position_limit=4095) for number in range(1, 7)}
        self.position = np.r_[CENTRE + REST / DEGREES_PER_COUNT, 400]
        self.goal = self.position.copy()
        self.goals = []  # all that were sent, lost or not: in degrees, less the gripper
        self.down = False
        self.lose_next = self.dropped = self.times_enabled = 0

    @property
    def torque(self):
        return bool(self.servos[1]["torque_enable"])

    @property
    def pose(self):
        return (self.position[:5] - CENTRE) * DEGREES_PER_COUNT

    @property
    def at_rest(self):
        return np.abs(self.pose - REST).max() < 5

    def move_by(self, *degrees):
        """By hand, from the first joint on."""
        self.position[: len(degrees)] += np.array(degrees) / DEGREES_PER_COUNT

    def read_register_with_error(self, number, register, retries=0):
        self._exchange(retries)
        return self._value(number, register), 0

    def write_register_with_error(self, number, register, value, retries=0):
        self._exchange(retries)
        self.servos[number][register] = value
        return 0

    def sync_read_register_with_error(self, numbers, register, retries=0):
        self._exchange(retries)
        return [(self._value(number, register), 0) for number in numbers]

    def sync_write_register(self, numbers, register, values, retries=0):
        """It has no answer, so a lost one goes unnoticed."""
        if self.down:
            raise OSError("Input/output error")
        values = [value for _, value in sorted(zip(numbers, values, strict=True))]
        self.goals.append((np.array(values[:5]) - CENTRE) * DEGREES_PER_COUNT)
        if self.random.random() >= self.drop_chance:
            self.goal = np.array(values, float)
        if self.torque:
            lifted = np.clip(np.abs(self.goals[-1] - REST).max() / 20, 0, 1)
            self.position += 0.6 * (self.goal + np.r_[lifted * SAG / DEGREES_PER_COUNT, 0] - self.position)

    def set_torque(self, numbers, enabled, retries=0):
        failed = {}
        for number in numbers:
            try:
                self.write_register_with_error(number, "torque_enable", enabled, retries)
            except OSError as error:
                failed[number] = str(error)
        self.times_enabled += enabled
        return failed

    def close(self):
        pass

    def _value(self, number, register):
        return round(self.position[number - 1]) if register == "present_position" else self.servos[number][register]

    def _exchange(self, retries):
        for _ in range(retries + 1):
            lost = self.down or self.lose_next > 0 or self.random.random() < self.drop_chance
            self.lose_next, self.dropped = max(self.lose_next - 1, 0), self.dropped + lost
            if self.real_time:
                time.sleep(TIMEOUT if lost else 0.015 * (self.random.random() < 0.02))
            if not lost:
                return
        raise OSError("Operation timed out")


class VideoCapture:
    """Only V4L2 can set a size, and one USB bus carries a single camera at full rate unless they compress."""

    frozen = False
    raw = 0  # how many are open without compression

    def __init__(self, source, backend):
        self.backend, self.properties = backend, {cv2.CAP_PROP_FRAME_WIDTH: 1920, cv2.CAP_PROP_FRAME_HEIGHT: 1080}
        VideoCapture.raw += 1

    def isOpened(self):
        return True

    def set(self, name, value):
        if self.backend == cv2.CAP_V4L2:
            self.properties[name] = value
            VideoCapture.raw -= name == cv2.CAP_PROP_FOURCC
        return self.backend == cv2.CAP_V4L2

    def get(self, name):
        return self.properties.get(name, 0)

    def read(self):
        time.sleep(max(VideoCapture.raw, 1) / 60)
        while VideoCapture.frozen:
            time.sleep(0.01)
        size = (int(self.properties[name]) for name in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH))
        return True, np.full((*size, 3), 90, np.uint8)

    def release(self):
        VideoCapture.raw -= cv2.CAP_PROP_FOURCC not in self.properties


class Hid(SimpleNamespace):
    """One USB interface of a SpaceMouse. While it is `held`, it repeats its report, as a real one does."""

    def __init__(self, path="", product=0xC635):
        texts = dict.fromkeys(("product_string", "manufacturer_string", "release_number", "serial_number"), "")
        calls = dict.fromkeys(("open", "close", "set_nonblocking"), lambda *arguments: None)
        super().__init__(path=str(path), vendor_id=0x256F, product_id=product, **texts, **calls)
        self.reports, self.unplugged, self.held = deque(), False, None

    def push(self, forward=0, down=0, hold=True):
        """In counts, of which 350 is full tilt."""
        self.reports.append(b"\x01" + np.array([0, -forward, down, 0, 0, 0], "<i2").tobytes())
        self.held = self.reports[-1] if hold else None

    def read(self, size):
        if self.unplugged:
            raise OSError("Failed to read from HID device")
        if self.reports:
            return self.reports.popleft()[:size]
        self.reports.extend([self.held] if self.held else [])
        return b""
