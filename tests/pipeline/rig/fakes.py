"""The device edge: a servo bus, a USB camera and a SpaceMouse's reports. All above them is real."""

import time
from collections import defaultdict, deque

import numpy as np

CENTRE = 2048
DEGREES_PER_COUNT = 360 / 4095


class ServoBus:
    """Six servos that reach their goals at once."""

    def __init__(self):
        fresh = {"model_number": 777, "present_position": CENTRE, "max_position_limit": 4095}
        self.servos = {number: defaultdict(int, fresh) for number in range(1, 7)}
        self.goals = []  # in degrees, less the gripper
        self.down = False
        self.times_enabled = 0

    @property
    def torque(self):
        return bool(self.servos[1]["torque_enable"])

    @property
    def pan(self):
        return (self.servos[1]["present_position"] - CENTRE) * DEGREES_PER_COUNT

    @pan.setter
    def pan(self, degrees):
        self.servos[1]["present_position"] = CENTRE + round(degrees / DEGREES_PER_COUNT)

    def read_register_with_error(self, number, register, retries=0):
        return self._servo(number)[register], 0

    def write_register_with_error(self, number, register, value, retries=0):
        self._servo(number)[register] = value
        return 0

    def sync_read_register_with_error(self, numbers, register, retries=0):
        return [self.read_register_with_error(number, register) for number in numbers]

    def sync_write_register(self, numbers, register, values, retries=0):
        for number, value in zip(numbers, values, strict=True):
            self._servo(number)[register] = value
            if self.torque:
                self.servos[number]["present_position"] = value
        self.goals.append((np.array(values[:5]) - CENTRE) * DEGREES_PER_COUNT)

    def set_torque(self, numbers, enabled, retries=0):
        self.times_enabled += enabled
        for number in numbers:
            self._servo(number)["torque_enable"] = enabled
        return {}

    def close(self):
        pass

    def _servo(self, number):
        if self.down:
            raise OSError("Operation timed out")
        return self.servos[number]


class VideoCapture:
    frozen = False

    def __init__(self, *source):
        self.properties = {}

    def isOpened(self):
        return True

    def set(self, name, value):
        self.properties[name] = value
        return True

    def get(self, name):
        return self.properties.get(name, 0)

    def read(self):
        time.sleep(0.01)
        while VideoCapture.frozen:
            time.sleep(0.01)
        return True, np.full((48, 64, 3), 90, np.uint8)

    def release(self):
        pass


class Hid:
    def __init__(self):
        self.reports, self.unplugged = deque(), False

    def push(self, forward=0, down=0):
        """In counts, of which 350 is full tilt."""
        self.reports.append(b"\x01" + np.array([0, -forward, down], "<i2").tobytes())

    def read(self, size):
        if self.unplugged:
            raise OSError("Failed to read from HID device")
        return self.reports.popleft() if self.reports else b""
