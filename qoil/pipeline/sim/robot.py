"""A robosuite task behind the loop's robot interface. It advances one step per command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np
import robosuite.macros

from qoil.common.layout import Image, Layout, Vector
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.sim import SimRobotSettings
from qoil.pipeline.sim.cameras import HIDDEN, Cameras, aim
from qoil.pipeline.sim.controller import Controllers
from qoil.pipeline.sim.hand import CLOSE, OPEN
from qoil.pipeline.sim.simulator import NOISE_MEMORY, VIEW_SIZE, Simulator
from qoil.pipeline.sim.task import Task, find_task
from qoil.residual.limits import Limits

FPS = 20
PHYSICS_TIMESTEP = 0.005
_COLLISION, _VISUAL = 0, 1  # robosuite's geom groups
_ARM_GREY = (0.75, 0.75, 0.78, 1.0)


def build_task(name: str, **options: Any) -> Task:
    robosuite.macros.SIMULATION_TIMESTEP = PHYSICS_TIMESTEP
    with seeded(0):  # object sizes are drawn once, as the model is built
        task = find_task(name)(
            control_freq=FPS,
            hard_reset=False,
            ignore_done=True,
            has_offscreen_renderer=False,
            use_camera_obs=False,
            **options,
        )
    # robosuite would compute these on every physics step, and nothing reads them.
    task.env._update_observables = lambda force=False: None
    task.env._get_observations = lambda force_update=False: {}
    _simplify_arms(task.env.sim.model._model)
    for view in task.views:
        aim(task.env.sim.model._model, *view)
    return task


class SimRobot(Simulator):
    task: Task

    def __init__(self, settings: SimRobotSettings, spec: RobotSpec | None = None) -> None:
        super().__init__(settings, spec)
        self.task = build_task(settings.task)
        self._objects = self.task.objects if settings.state_based else ()
        model = self.task.env.sim.model._model
        self._cameras = Cameras(model, settings.cameras, settings.image_size) if settings.cameras else None
        self._scene: Cameras | None = None

    @staticmethod
    def describe(settings: SimRobotSettings, expected: Layout | None = None) -> RobotSpec:
        task = find_task(settings.task)
        axes = ("x", "y", "z", "yaw") if task.turns else ("x", "y", "z")
        action = tuple(f"{arm}_{value}" for arm in task.arms for value in (*(f"{axis}.vel" for axis in axes), "grip"))
        state = tuple(f"{arm}_{value}" for arm in task.arms for value in (*axes, "opening"))
        if settings.state_based:
            pose = ("x", "y", "z", "cos", "sin") if task.turns else ("x", "y", "z")
            state += tuple(f"{body}_{value}" for body in task.objects for value in pose)
        cameras = dict.fromkeys(settings.cameras, (settings.image_size, settings.image_size))
        size = len(action)
        return RobotSpec(
            layout=Layout(state, action, cameras, FPS),
            limits=Limits(low=(-1.0,) * size, high=(1.0,) * size, absolute=(False,) * size),
            reach=tuple(settings.grip_reach if name.endswith("grip") else settings.reach for name in action),
            noise=(settings.noise,) * size,
            noise_memory=NOISE_MEMORY,
            stages=task.stages,
            max_steps=settings.max_steps,
            axes={action.index(f"{arm}_{axis}.vel"): (axis, 1) for arm in task.arms for axis in axes},
            grips={action.index(f"{arm}_grip"): (OPEN, CLOSE) for arm in task.arms},
        )

    def show_scene(self) -> None:
        self._scene = Cameras(self.task.env.sim.model._model, ("agentview",), VIEW_SIZE)

    def _view(self) -> Image | None:
        return self._scene.capture(self.task.env.sim.data._data)["agentview"] if self._scene else None

    def _start(self, seed: int) -> None:
        with seeded(seed):
            self.task.reset()
        self.advance = Controllers(self.task.env).step

    def _sense(self) -> tuple[Vector, dict[str, Image]]:
        state = [[*hand.position, *([hand.yaw] if self.task.turns else []), hand.opening] for hand in self.task.hands]
        for body in self._objects:
            state.append([*self.task.position(body), *(self.task.rotation(body)[:2, 0] if self.task.turns else [])])
        images = self._cameras.capture(self.task.env.sim.data._data) if self._cameras else {}
        return np.concatenate(state, dtype=np.float32), images

    def _step(self, command: Vector) -> None:
        per_arm = zip(self.task.hands, command.reshape(len(self.task.hands), -1), strict=True)
        controls = [
            hand.controller_action(own[:3], own[3] if self.task.turns else None, own[-1]) for hand, own in per_arm
        ]
        self.advance(np.concatenate(controls))

    def close(self) -> None:
        for cameras in filter(None, (self._cameras, self._scene)):
            cameras.close()


def _simplify_arms(model: mujoco.MjModel) -> None:
    """Draw the arms' collision shapes. Their meshes have 180,000 faces, and cost ten times the rest of a frame."""
    for index in range(model.ngeom):
        collides = model.geom_group[index] == _COLLISION
        if model.body(model.geom_bodyid[index]).name.startswith(("robot", "gripper", "fixed_mount")):
            model.geom_group[index] = _VISUAL if collides else HIDDEN
            model.geom_rgba[index] = _ARM_GREY
        elif model.geom_group[index] != _VISUAL:
            model.geom_group[index] = HIDDEN
    model.site_group[:] = model.tendon_group[:] = HIDDEN


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """robosuite draws from NumPy's global generator."""
    saved = np.random.get_state()
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        np.random.set_state(saved)
