"""A LeRobot robot behind the loop's interface. No command reaches the driver except through `send`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from qoil.errors import DeviceFault, UserError
from qoil.layout import Vector
from qoil.pipeline.interfaces import Clock, Observation, RobotSpec
from qoil.pipeline.recipe.rig import RigSettings
from qoil.pipeline.rig.drivers import explain
from qoil.pipeline.rig.joints import joint_table
from qoil.pipeline.rig.kinematics import arm_models, intrusion
from qoil.residual.limits import Limiter, standstill

STALE_SECONDS = 0.5
MAX_LEAD = 0.1  # of a joint's range: how far a command may run ahead of a joint that is stuck


class RigRobot:
    def __init__(
        self,
        settings: RigSettings,
        spec: RobotSpec,
        driver: Any,
        clock: Clock,
        watchdog: Callable[[], None] = lambda: None,
    ) -> None:
        self.spec = spec
        self._joints = joint_table(settings, spec.layout.action)
        self.models = arm_models(settings, spec.layout, list(driver.action_features))
        self._settings, self._driver = settings, driver
        self.clock, self._watchdog = clock, watchdog
        self._low, self._high = np.array(spec.limits.low), np.array(spec.limits.high)
        self._frames: dict[str, tuple[Any, float]] = {}
        # A gripper is meant to push against what it holds.
        tracks = [not joint.axis and not joint.grip for joint in self._joints]
        self._lead = np.where(tracks, MAX_LEAD * (self._high - self._low), np.inf)

    def engage(self, may_home: Callable[[Observation], bool]) -> None:
        """Start commanding from where the arms are. They come back to this pose to park."""
        self.resync()
        self._may_home = may_home
        self._rest = self._measured
        self._home = np.array(
            [rest if joint.home is None else joint.home for joint, rest in zip(self._joints, self._rest, strict=True)]
        )

    def resync(self) -> None:
        self._read()
        margin = MAX_LEAD * (self._high - self._low)
        for index in np.flatnonzero((self._measured < self._low - margin) | (self._measured > self._high + margin)):
            raise UserError(
                f"{self.spec.layout.action[index]} reads {self._measured[index]:.1f}, far outside its range of "
                f"{self._low[index]} to {self._high[index]}. Check robot.units and robot.joints."
            )
        self._limiter = Limiter(self.spec.limits, self._measured)

    def reset(self, seed: int) -> None:
        while not self._travel(self._home, lambda: self._may_home(self.observe())):
            pass  # held by the operator

    def park(self, may_move: Callable[[], bool], blind: bool) -> bool:
        """Go slowly to the pose at start-up, without reading the robot if `blind`. False if `may_move` stopped it."""
        if blind:
            self._lead = np.full_like(self._lead, np.inf)
        return self._travel(self._rest, lambda: (blind or bool(self._read())) and may_move())

    def observe(self) -> Observation:
        self._watchdog()
        raw, now = self._read(), time.monotonic()
        for camera in self.spec.layout.cameras:
            frame, since = self._frames.get(camera, (None, now))
            if raw[camera] is not frame:
                self._frames[camera] = raw[camera], now
            elif now - since > STALE_SECONDS:
                raise DeviceFault(f"The camera '{camera}' has sent no new frame for {now - since:.1f} s.")
        state = np.array([raw[name] for name in self.spec.layout.state], np.float32)
        images = {camera: raw[camera] for camera in self.spec.layout.cameras}
        return Observation(state, images, self._limiter.command, self._limiter.velocity)

    def send(self, action: Vector) -> Vector:
        if not np.isfinite(action).all():
            raise DeviceFault("A command held NaN or infinity, and was not sent.")
        wanted = action.clip(self._measured - self._lead, self._measured + self._lead)
        return self._write(self._limiter.limit(self._keep_clear(wanted)))

    def stop(self) -> None:
        """Brake as hard as the limits allow."""
        while self._limiter.velocity.any() or (self._standstill() != self._limiter.command).any():
            self.clock.tick()
            self._write(self._limiter.limit(self._standstill()))

    def _read(self) -> dict[str, Any]:
        try:
            raw = self._driver.get_observation()
        except Exception as error:
            raise DeviceFault(f"Cannot read the robot: {explain(error)}") from error
        if broken := [name for name in self.spec.layout.state if not np.isfinite(raw[name])]:
            raise DeviceFault(f"The robot reports NaN or infinity for {', '.join(broken)}.")
        joints = zip(self.spec.layout.action, self._joints, strict=True)
        self._measured = np.array([0 if joint.axis else raw[name] for name, joint in joints], np.float32)
        return raw

    def _write(self, command: Vector) -> Vector:
        asked = dict(zip(self.spec.layout.action, command.tolist(), strict=True))
        try:
            sent = self._driver.send_action(dict(asked))
        except Exception as error:
            raise DeviceFault(f"Cannot command the robot: {explain(error)}") from error
        return np.array([sent.get(name, value) for name, value in asked.items()], np.float32)  # it may clip further

    def _keep_clear(self, wanted: Vector) -> Vector:
        """Brake any arm that, after this command, could no longer stop short of the table or the other arm."""
        if not self.models:
            return wanted
        now = intrusion(self.models, self._settings, self._limiter.command)
        braked: set[str] = set()
        while True:
            ahead = [intrusion(self.models, self._settings, pose) for pose in self._limiter.braking_path(wanted)]
            closing = {
                arm for depths in ahead for arms, depth in depths.items() if depth > now[arms] + 1e-6 for arm in arms
            }
            if closing <= braked:
                return wanted
            braked |= closing
            indices = [index for arm in braked for index in self.models[arm].indices]
            wanted = wanted.copy()
            wanted[indices] = self._standstill()[indices]

    def _travel(self, pose: Vector, may_move: Callable[[], bool]) -> bool:
        """Move slowly, with every joint due to arrive at the same time."""
        pose, close = pose.clip(self._low, self._high), 1e-4 * (self._high - self._low)
        stuck_steps = 0
        while (np.abs(remaining := pose - self._limiter.command) + np.abs(self._limiter.velocity) > close).any():
            self.clock.tick()
            if not may_move():
                self.stop()
                return False
            steps = np.abs(remaining / np.array(self.spec.limits.max_step)).max() / self._settings.homing_speed
            self.send(self._limiter.command + remaining / max(steps, 1))
            stuck_steps = 0 if (np.abs(self._limiter.velocity) > close / 10).any() else stuck_steps + 1
            if stuck_steps > self._settings.fps:
                raise DeviceFault("The arms cannot get there: a joint is stuck, or the table or an arm is in the way.")
        return True

    def _standstill(self) -> Vector:
        return standstill(self.spec.limits, self._limiter.command)
