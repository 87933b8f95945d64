"""What goes over the link: JSON and safetensors, and never a pickle."""

import os
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.pipeline.control.planner import Plan
from qoil.pipeline.episode import Outcome
from qoil.pipeline.episode.frames import decode_still, encode_still
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.recipe.schema import OnlineSettings, ResidualSettings

VERSION = "v1"  # the first part of every path
TOKEN = "QOIL_TOKEN"
TIMEOUT = 10  # seconds of silence before a request is given up
MAX_MESSAGE_BYTES = 16_000_000
MAX_EPISODE_BYTES = 2_000_000_000

type Manifest = dict[Annotated[int, Field(ge=0, lt=10**6)], tuple[str, Outcome]]  # each episode's identity and verdict


class Task(BaseModel):
    """What the server's VLA was fine-tuned for."""

    layout: Layout
    instruction: str
    base: str
    median_demo_steps: float


class Session(BaseModel):
    """All that the PC wants of the server. To send it again does no harm."""

    spec: RobotSpec
    residual: ResidualSettings
    online: OnlineSettings
    learn: bool
    episodes: Manifest


class Progress(BaseModel):
    missing: list[int] = []  # episodes to send
    ready: bool = False  # it can plan
    idle: bool = False  # it has learned from every episode
    weights: str = ""  # changes when the residual does


def token() -> str:
    if len(value := os.environ.get(TOKEN, "")) < 16 or not (value.isascii() and value.isprintable()):
        raise UserError(
            f"Set {TOKEN} to the same secret of at least 16 plain characters on the server and on the robot's PC. "
            "`openssl rand -hex 16` makes one."
        )
    return value


def pack_observation(observation: Observation, seed: int) -> bytes:
    images = {f"images.{name}": encode_still(image) for name, image in observation.images.items()}
    return safetensors.numpy.save({"state": observation.state, "seed": np.array([seed], np.uint64), **images})


def unpack_observation(message: bytes, layout: Layout) -> tuple[Observation, int]:
    arrays = safetensors.numpy.load(message)
    state, images = arrays["state"], {name: decode_still(arrays[f"images.{name}"]) for name in layout.cameras}
    if state.shape != (len(layout.state),) or {name: each.shape[:2] for name, each in images.items()} != layout.cameras:
        raise ValueError("The observation is not this robot's.")
    unused = np.zeros(len(layout.action), np.float32)
    return Observation(state.astype(np.float32), images, unused, unused), int(arrays["seed"][0])


def pack_plan(plan: Plan) -> bytes:
    arrays = {"actions": plan.actions, "features": plan.features, "state": plan.state}
    return safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})


def unpack_plan(message: bytes) -> Plan:
    arrays = safetensors.numpy.load(message)
    return Plan(arrays["actions"], arrays["features"], arrays["state"])
