"""A LeRobot robot behind the loop's interface. No command reaches the driver except through `send`."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from qoil.common.errors import DeviceFault, UserError
from qoil.common.layout import Vector
from qoil.pipeline.interfaces import Clock, Observation, RobotSpec
from qoil.pipeline.recipe.rig import RigSettings
from qoil.pipeline.rig.bus import twice
from qoil.pipeline.rig.joints import joint_table
from qoil.pipeline.rig.kinematics import arm_models, intrusion, require_clear_way
from qoil.pipeline.rig.leader import Leader
from qoil.residual.limiter import Bounds, Limiter
from qoil.residual.limits import standstill

STALE_SECONDS = 0.5
# How far a command may run ahead of a joint that is stuck: the larger of a share of its range and a time at full speed.
MAX_LEAD, MAX_LEAD_SECONDS = 0.1, 0.2
STOP_REPEATS = 2  # some buses lose a command without a word


class RigRobot:
    def __init__(self, settings: RigSettings, spec: RobotSpec, driver: Any, clock: Clock) -> None:
        self.spec = spec
        self._joints = joint_table(settings, spec.layout.action)
        self.models = arm_models(settings, spec.layout, list(driver.action_features))
        self._settings, self.driver = settings, driver
        self.clock = clock
        self._low, self._high = np.array(spec.limits.low), np.array(spec.limits.high)
        self._frames: dict[str, tuple[Any, float]] = {}
        # A gripper is meant to push against what it holds.
        tracks = [not joint.axis and not joint.grip for joint in self._joints]
        self._margin = np.maximum(
            MAX_LEAD * (self._high - self._low), [MAX_LEAD_SECONDS * joint.speed for joint in self._joints]
        )
        self._lead = np.where(tracks, self._margin, np.inf)
        self._has_velocities = not all(spec.limits.absolute)

    def engage(self, may_home: Callable[[], bool], leader: Leader | None = None) -> None:
        """Start commanding from where the arms are. They come back to this pose to park."""
        self._may_home, self._leader = may_home, leader
        self._start_from_here()
        self._rest = self._measured
        self._home = np.array(
            [rest if joint.home is None else joint.home for joint, rest in zip(self._joints, self._rest, strict=True)]
        )

    @property
    def parked(self) -> bool:
        at_rest = np.array_equal(self._limiter.command, self._rest) or self._limiter.towards(self._rest, 1) is None
        return at_rest and (not self._leader or self._leader.parked)

    def reset(self, seed: int) -> None:
        """Hold until the operator says, since the arms may be holding something, and then go home."""
        if self._settings.lock_step:  # so that nothing of one episode carries into the next
            self.driver.reset_arms()
            self._start_from_here()

        def may_move() -> bool:
            self.observe()
            return self._may_home()

        while True:
            self.clock.tick()
            if may_move() and self._travel(self._home, self._home, may_move):
                return

    def park(self, may_move: Callable[[], bool], blind: bool) -> bool:
        """Go slowly to the pose at start-up, without reading the robot if `blind`. False if `may_move` stopped it."""
        if blind:
            self._lead = np.full_like(self._lead, np.inf)
        else:
            self._read()
            if (np.abs(self._measured - self._limiter.command) > 2 * self._lead).any():  # moved while the bus was down
                self._start_from_here()
        with suppress(DeviceFault):  # a leader that has failed must not keep the robot from parking
            leader, self._leader = self._leader, None
            if leader:
                leader.hold()
            self._leader = leader
        leader_rest = self._leader.rest if self._leader else self._rest
        return self._travel(self._rest, leader_rest, lambda: (blind or bool(self._read())) and may_move())

    def observe(self) -> Observation:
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
        return self._write(self._limiter.limit(self._keep_clear(action), self._bounds()))

    def wait(self) -> None:
        self.send(self._standstill())

    def stop(self) -> None:
        """Brake as hard as the limits allow. If it raises, the robot may still be moving: call it again."""
        while self._limiter.velocity.any() or (self._standstill() != self._limiter.command).any():
            self.clock.tick()
            self._write(self._limiter.limit(self._standstill()))
        for _ in range(STOP_REPEATS * self._has_velocities):
            self.clock.tick()
            self._write(self._limiter.command)

    def _start_from_here(self) -> None:
        self._read()
        if (outside := np.abs(self._measured - self._measured.clip(self._low, self._high)) > self._margin).any():
            index = outside.argmax()
            raise UserError(
                f"{self.spec.layout.action[index]} reads {self._measured[index]:.1f}, far outside its range of "
                f"{self._low[index]} to {self._high[index]}. Check robot.units and robot.joints."
            )
        self._limiter, self._taken = Limiter(self.spec.limits, self._measured), self._measured

    def _read(self) -> dict[str, Any]:
        raw = twice("Cannot read the robot", self.driver.get_observation)
        if broken := [name for name in self.spec.layout.state if not np.isfinite(raw[name])]:
            raise DeviceFault(f"The robot reports NaN or infinity for {', '.join(broken)}.")
        joints = zip(self.spec.layout.action, self._joints, strict=True)
        self._measured = np.array([0 if joint.axis else raw[name] for name, joint in joints], np.float32)
        return raw

    def _write(self, command: Vector) -> Vector:
        asked = dict(zip(self.spec.layout.action, command.tolist(), strict=True))
        try:
            sent = twice("Cannot command the robot", lambda: self.driver.send_action(dict(asked)))
        except DeviceFault:
            # A joint stops by itself at its last target, and further braking would move it again.
            # A velocity lasts, and must be braked from the last one that the driver took.
            self._limiter = Limiter(self.spec.limits, np.where(self.spec.limits.absolute, command, self._taken))
            raise
        self._taken = command
        return np.array([sent.get(name, value) for name, value in asked.items()], np.float32)  # it may clip further

    def _bounds(self) -> Bounds:
        return self._measured - self._lead, self._measured + self._lead

    def _keep_clear(self, wanted: Vector) -> Vector:
        """Brake any arm that, after this command, could no longer stop short of the table or the other arm."""
        if not self.models:
            return wanted
        now = intrusion(self.models, self._settings, self._limiter.command)
        braked: set[str] = set()
        while True:
            path = self._limiter.braking_path(wanted, self._bounds())
            ahead = [intrusion(self.models, self._settings, pose) for pose in path]
            closing = {
                arm for depths in ahead for arms, depth in depths.items() if depth > now[arms] + 1e-6 for arm in arms
            }
            if closing <= braked:
                return wanted
            braked |= closing
            indices = [index for arm in braked for index in self.models[arm].indices]
            wanted = wanted.copy()
            wanted[indices] = self._standstill()[indices]

    def _travel(self, pose: Vector, leader_pose: Vector, may_move: Callable[[], bool]) -> bool:
        """Move slowly, with every joint due to arrive at the same time. A leader follows, then goes to its own pose."""
        limiter, speed = self._limiter, self._settings.homing_speed
        require_clear_way(self.models, self._settings, limiter.command, pose, self._rest)
        stuck_steps = 0
        while True:
            target = limiter.towards(pose, speed)
            leader_arrived = not self._leader or self._leader.approach(
                leader_pose if target is None else limiter.command
            )
            if target is None and leader_arrived:
                return True
            self.clock.tick()
            if not may_move():
                self.stop()
                return False
            if target is not None:
                self._write(limiter.limit(target, self._bounds()))
                moved = (np.abs(limiter.velocity) > 1e-5 * (self._high - self._low)).any()
                stuck_steps = 0 if moved else stuck_steps + 1
                if stuck_steps > self._settings.fps:
                    raise DeviceFault("The arms cannot get there: a joint is stuck.")

    def _standstill(self) -> Vector:
        return standstill(self.spec.limits, self._limiter.command)
