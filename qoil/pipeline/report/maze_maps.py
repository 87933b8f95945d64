"""Pictures of what the maze's critics and policy have learned, for the console and the report."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.experience import episode_trajectory
from qoil.pipeline.history import open_learner
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.sim import maze
from qoil.residual.checkpoint import load_residual
from qoil.residual.network import Residual, Situation
from qoil.rl.learner import Learner
from qoil.rl.methods import METHODS

SAMPLES_PER_CELL = 6
SIDE = len(maze.PLAN) * SAMPLES_PER_CELL * 6  # pixels


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    png: bytes


def learned_pictures(run: RunFolder) -> list[Picture]:
    learner = open_learner(run)
    routes = _routes(learner.acting, EpisodeStore(run.episodes))
    if not METHODS[run.recipe.online.method].targets:
        return [routes]
    task, optimistic = _values(learner)
    if learner.task == learner.optimistic:
        pictures = [_heat_map("The one critic", task)]
    else:
        pictures = [
            _heat_map("Task critic", task),
            _heat_map("Optimistic critic", optimistic),
            _heat_map("Optimistic minus task", optimistic - task, full_scale=max(run.recipe.online.bonus, 0.01)),
        ]
    return [*pictures, routes]


def one_critic_picture(run: RunFolder) -> Picture:
    """What a single critic makes of the same episodes, after as many updates."""
    settings = run.recipe.online.model_copy(update={"method": "one-critic"})
    torch.manual_seed(run.recipe.seed)
    learner = Learner(Residual(load_residual(run.residual).config), settings, torch.device("cpu"))
    for index, episode in enumerate(EpisodeStore(run.episodes)):
        if episode.outcome != "discarded":
            learner.replay.add(episode_trajectory(episode, torch.zeros(len(episode) + 1, 0), 1, 0))
            learner.train(int(settings.updates_per_step * len(episode)), seed=index)
    return _heat_map("One critic, same episodes", _values(learner)[0])


def _situations(residual: Residual, positions: NDArray) -> Situation:
    rest = torch.zeros(len(positions), 2)
    base = torch.zeros(len(positions), residual.config.horizon, 2)
    return Situation(rest[:, :0], torch.tensor(positions, dtype=torch.float32), base, rest, rest)


@torch.no_grad()
def _values(learner: Learner) -> tuple[NDArray, NDArray]:
    """Of the policy's own action at each point, and NaN in the walls."""
    side = len(maze.PLAN) * SAMPLES_PER_CELL
    along = (0.5 - (np.arange(side) + 0.5) / side) * len(maze.PLAN)
    grid = _situations(learner.acting, np.stack(np.meshgrid(along, along, indexing="ij"), -1).reshape(-1, 2))
    values = learner.targets(learner.acting.encode(grid), learner.acting(grid)).view(-1, side, side).numpy()
    values[:, maze.WALLS.repeat(SAMPLES_PER_CELL, 0).repeat(SAMPLES_PER_CELL, 1)] = np.nan
    return values[learner.task].mean(0), values[learner.optimistic].mean(0)


def _heat_map(title: str, values: NDArray, full_scale: float = 1.0) -> Picture:
    top = max(full_scale, float(np.nanmax(values)))
    colours = cv2.applyColorMap((np.nan_to_num(values / top).clip(0, 1) * 255).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    colours[np.isnan(values)] = (68, 58, 52)
    caption = f"Purple is 0 and yellow {top:.2f}. Values run from {np.nanmin(values):.2f} to {np.nanmax(values):.2f}."
    return Picture(title, caption, _png(cv2.resize(colours, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)))


@torch.no_grad()
def _routes(residual: Residual, episodes: Iterable[Episode]) -> Picture:
    floor = np.where(maze.WALLS[..., None], [68, 58, 52], [243, 240, 238]).astype(np.uint8)
    picture = cv2.resize(floor, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    for episode in episodes:
        for point in (maze.in_picture(episode.state[:-1][episode.taken_over]) * SIDE).astype(int).tolist():
            cv2.circle(picture, point, 1, (13, 115, 217), -1)
    route = [maze.START]
    while len(route) < 200 and np.linalg.norm(route[-1] - maze.GOAL) >= maze.GOAL_RADIUS:
        for action in residual(_situations(residual, route[-1][None]))[0].numpy():
            route.append(maze.moved(route[-1], action))
    points = (maze.in_picture(np.array(route)) * SIDE).astype(np.int32)
    cv2.polylines(picture, [points], False, (208, 102, 31), 3, cv2.LINE_AA)
    return Picture("Takeovers and route", "Orange: steps under takeover. Blue: the policy's route now.", _png(picture))


def _png(picture: NDArray) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()
