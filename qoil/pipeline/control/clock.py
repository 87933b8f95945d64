"""The loop's two clocks."""

import time


class StepClock:
    """Simulated time, which waits for everyone."""

    def __init__(self, fps: int) -> None:
        self._fps = fps
        self.start()

    def start(self) -> None:
        self._step = -1

    def tick(self) -> float:
        self._step += 1
        return self._step / self._fps


class WallClock:
    def __init__(self, fps: int) -> None:
        self._period = 1 / fps
        self.start()

    def start(self) -> None:
        self._start = time.monotonic()
        self._due = self._start + self._period

    def tick(self) -> float:
        time.sleep(max(self._due - time.monotonic(), 0))
        now = time.monotonic()
        # Ticks never bunch up to make good a long delay: that would break the speed limits.
        self._due = max(self._due + self._period, now + 0.9 * self._period)
        return now - self._start
