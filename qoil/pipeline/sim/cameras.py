"""Fast camera frames: no shadows, reflections or multisampling."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from qoil.common.errors import UserError, suggest
from qoil.common.layout import Image

HIDDEN = 5  # a group of geoms, sites or tendons that is not drawn


class Cameras:
    def __init__(self, model: mujoco.MjModel, names: tuple[str, ...], size: int) -> None:
        on_offer = [model.camera(index).name for index in range(model.ncam)]
        for name in names:
            if name not in on_offer:
                raise UserError(f"robot.cameras: this task has no camera '{name}'. {suggest(name, on_offer)}")
        self._model, self._names = model, names
        model.vis.quality.offsamples = 0
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        self._renderer = mujoco.Renderer(model, size, size)
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def capture(self, data: mujoco.MjData) -> dict[str, Image]:
        images = {}
        for name in self._names:
            groups = self._model.geom_group.copy()
            self._model.geom_group[self._out_of_view(data, name)] = HIDDEN
            self._renderer.update_scene(data, name)
            self._model.geom_group[:] = groups
            images[name] = self._renderer.render()
        return images

    def _out_of_view(self, data: mujoco.MjData, camera: str) -> NDArray[np.bool_]:
        """The geoms whose bounding spheres miss the camera's view. MuJoCo would send all their faces to be drawn."""
        pose, half_angle = data.camera(camera), np.radians(self._model.camera(camera).fovy[0]) / 2
        seen = (data.geom_xpos - pose.xpos) @ pose.xmat.reshape(3, 3)  # it looks along -z
        beyond_edge = np.abs(seen[:, :2]).max(1) * np.cos(half_angle) + seen[:, 2] * np.sin(half_angle)
        radius = self._model.geom_rbound
        return (beyond_edge > radius) & (radius > 0)  # a plane has no bounds

    def close(self) -> None:
        self._renderer.close()


def aim(model: mujoco.MjModel, camera: str, position: ArrayLike, target: ArrayLike) -> None:
    backward = np.subtract(position, target)
    rotation, _ = Rotation.align_vectors([backward, [0, 0, 1]], [[0, 0, 1], [0, 1, 0]], weights=[np.inf, 1])
    model.camera(camera).pos = position
    model.camera(camera).quat = rotation.as_quat(scalar_first=True)
