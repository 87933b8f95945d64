"""Fast camera frames: no shadows, reflections or multisampling, and arms drawn as their collision shapes."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from qoil.errors import UserError, suggest
from qoil.layout import Image

_COLLISION, _VISUAL, _HIDDEN = 0, 1, 5  # geom groups
_ARM_GREY = (0.75, 0.75, 0.78, 1.0)


class Cameras:
    def __init__(self, model: mujoco.MjModel, names: tuple[str, ...], size: int) -> None:
        on_offer = [model.camera(index).name for index in range(model.ncam)]
        for name in names:
            if name not in on_offer:
                raise UserError(f"robot.cameras: this task has no camera '{name}'. {suggest(name, on_offer)}")
        self._names = names
        _simplify_arms(model)
        model.vis.quality.offsamples = 0
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        self._options = mujoco.MjvOption()
        self._options.geomgroup[:] = np.arange(6) == _VISUAL
        self._options.sitegroup[:] = self._options.tendongroup[:] = 0
        self._renderer = mujoco.Renderer(model, size, size)
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def capture(self, data: mujoco.MjData) -> dict[str, Image]:
        images = {}
        for name in self._names:
            self._renderer.update_scene(data, name, self._options)
            images[name] = self._renderer.render()
        return images

    def close(self) -> None:
        self._renderer.close()


def aim(model: mujoco.MjModel, camera: str, position: ArrayLike, target: ArrayLike) -> None:
    backward = np.subtract(position, target)
    rotation, _ = Rotation.align_vectors([backward, [0, 0, 1]], [[0, 0, 1], [0, 1, 0]], weights=[np.inf, 1])
    model.camera(camera).pos = position
    model.camera(camera).quat = rotation.as_quat(scalar_first=True)


def _simplify_arms(model: mujoco.MjModel) -> None:
    """The arms' visual meshes have 180,000 faces, and cost ten times the rest of a frame."""
    for index in range(model.ngeom):
        if model.body(model.geom_bodyid[index]).name.startswith(("robot", "gripper", "fixed_mount")):
            collides = model.geom_group[index] == _COLLISION
            model.geom_group[index] = _VISUAL if collides else _HIDDEN
            model.geom_rgba[index] = _ARM_GREY
