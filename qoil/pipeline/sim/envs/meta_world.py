"""Meta-World's 50 tasks with their own experts. LeRobot's wrapper hides the experts' state, and renders slowly."""

import warnings
from typing import Any

import mujoco
import numpy as np
from lerobot.sim.integrations.metaworld import TASK_DESCRIPTIONS, TASK_POLICY_MAPPING, sim_settings
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from numpy.typing import NDArray

from qoil.common.errors import UserError, suggest
from qoil.common.layout import Image, Layout, Vector
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.recipe.sim import EnvSettings
from qoil.pipeline.sim.cameras import HIDDEN, Cameras, aim
from qoil.pipeline.sim.envs.spec import STAGES, env_spec
from qoil.pipeline.sim.scoring import Scored
from qoil.pipeline.sim.simulator import VIEW_SIZE, Simulator

TIME_LIMIT = 500
TOP_REWARD = 10
# Meta-World's observation: the hand (4), two objects' poses (14), the same a step ago, and the goal (3).
HAND, SCENE = np.arange(4), np.r_[4:18, 36:39]
POSE = ("x", "y", "z", "q0", "q1", "q2", "q3")
SCENE_NAMES = (*(f"object{number}.{value}" for number in (1, 2) for value in POSE), "goal.x", "goal.y", "goal.z")
# Its own corner cameras show the whole table, on which a puck is one pixel of a small frame.
WORKSPACE_CAMERA = "corner3"
WORKSPACE_VIEW = (0.58, 0.25, 0.68), (0.02, 0.68, 0.08)


class MetaWorldTask(Scored):
    stages = STAGES

    def __init__(self, name: str) -> None:
        self.env: Any = ALL_V3_ENVIRONMENTS[name]()
        self._script = TASK_POLICY_MAPPING[name]()
        # Draw each start from the seed, and show the goal. `set_task` would fix one start, from a pickle.
        self.env._set_task_called = self.env.seeded_rand_vec = True
        self.env._freeze_rand_vec = self.env._partially_observable = False
        del self.env.sawyer_observation_space  # cached, and it would clip the goal to 0
        warnings.filterwarnings("ignore", r"Constant\(s\) may be too high")

    def reset(self, seed: int) -> None:
        self.env.seed(seed)
        self.observation, _ = self.env.reset()
        for site in self.env._target_site_config:  # or the first frame shows the goal's marker elsewhere
            self.env._set_pos_site(*site)
        self._succeeded, self._best_reward, self._headway = False, 0.0, 0.0

    def step(self, action: Vector) -> None:
        self.env.curr_path_length = 0  # the loop keeps the time, and does not count a pause
        wanted, hand = self.expert()[:3], self.observation[:3]
        self.observation, reward, _, _, info = self.env.step(action)
        self._headway += (self.observation[:3] - hand) @ wanted / max(np.linalg.norm(wanted), 1)
        self._succeeded, self._best_reward = bool(info["success"]), max(self._best_reward, float(reward))

    def stage(self) -> int:
        return int(self._succeeded)

    def progress(self) -> float:
        """The best reward so far, plus the metres moved the expert's way. The reward alone stalls in sound attempts."""
        return self._best_reward / TOP_REWARD + self._headway

    def expert(self) -> NDArray:
        return self._script.get_action(self.observation.copy())  # some scripts write to it


class MetaWorld(Simulator):
    task: MetaWorldTask

    def __init__(self, settings: EnvSettings, spec: RobotSpec | None = None) -> None:
        super().__init__(settings, spec)
        self.task = MetaWorldTask(_task_name(settings))
        self._sensed = np.r_[HAND, SCENE] if settings.state_based else HAND
        self._cameras = _cameras(self.task.env.model, settings) if settings.cameras else None
        self._scene: Cameras | None = None

    @staticmethod
    def describe(settings: EnvSettings, expected: Layout | None = None) -> RobotSpec:
        name = _task_name(settings)
        stock = sim_settings(name)
        state = (*stock["state_names"], *(SCENE_NAMES if settings.state_based else ()))
        cameras = dict.fromkeys(settings.cameras, (settings.image_size, settings.image_size))
        layout = Layout(state, stock["action_names"], cameras, stock["fps"])
        bounds = -np.ones(len(layout.action)), np.ones(len(layout.action))
        return env_spec(settings, layout, expected, bounds, False, TIME_LIMIT, TASK_DESCRIPTIONS[name])

    def show_scene(self) -> None:
        self._scene = Cameras(self.task.env.model, (WORKSPACE_CAMERA,), VIEW_SIZE)

    def _view(self) -> Image | None:
        return self._scene.capture(self.task.env.data)[WORKSPACE_CAMERA] if self._scene else None

    def _start(self, seed: int) -> None:
        self.task.reset(seed)

    def _sense(self) -> tuple[Vector, dict[str, Image]]:
        frames = self._cameras.capture(self.task.env.data).values() if self._cameras else ()
        images = dict(zip(self.spec.layout.cameras, frames, strict=True))
        return self.task.observation[self._sensed].astype(np.float32), images

    def _step(self, command: Vector) -> None:
        self.task.step(command)

    def close(self) -> None:
        for cameras in filter(None, (self._cameras, self._scene)):
            cameras.close()


def _task_name(settings: EnvSettings) -> str:
    if unknown := sorted(settings.env.keys() - {"type", "task"}):
        raise UserError(f"robot.env.{unknown[0]}: Meta-World takes only `task` here. See robot.cameras and image_size.")
    name = str(settings.env.get("task")).removeprefix("metaworld-")
    if name not in TASK_DESCRIPTIONS:
        raise UserError(f"robot.env.task: Meta-World has no task '{name}'. {suggest(name, TASK_DESCRIPTIONS)}")
    return name


def _cameras(model: mujoco.MjModel, settings: EnvSettings) -> Cameras:
    """The arm above the hand is not drawn. Its meshes have 66,000 faces, and cost most of a frame."""
    robot = model.body_rootid[model.geom_bodyid] == model.body("hand").rootid
    model.geom_group[robot & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)] = HIDDEN
    if "workspace" in settings.cameras:
        if WORKSPACE_CAMERA in settings.cameras:
            raise UserError(f"robot.cameras: `workspace` is {WORKSPACE_CAMERA} moved closer, so choose one of them.")
        aim(model, WORKSPACE_CAMERA, *WORKSPACE_VIEW)
    names = tuple(WORKSPACE_CAMERA if name == "workspace" else name for name in settings.cameras)
    return Cameras(model, names, settings.image_size)
