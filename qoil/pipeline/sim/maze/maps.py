"""Pictures of what the maze's critics and policy have learned, for the console and the report."""

from collections.abc import Iterable

import cv2
import numpy as np
import torch
from matplotlib import colormaps
from numpy.typing import NDArray

from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.run.artifacts import open_learner
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.maze import world as maze
from qoil.pipeline.sim.simulator import Picture
from qoil.pipeline.training.experience import episode_trajectory
from qoil.residual.checkpoint import load_residual
from qoil.residual.network import Residual, ResidualObs
from qoil.rl.learner import Learner
from qoil.rl.methods import METHODS

SAMPLES_PER_CELL = 6
SIDE = len(maze.PLAN) * SAMPLES_PER_CELL * 6  # pixels
BAR = 22  # likewise
WALL = 68, 58, 52  # blue, green and red
VALUE_SCALE = -0.2, 1.2  # a true value lies between 0 and 1


def learned_pictures(run: RunFolder, for_report: bool = False) -> list[Picture]:
    learner = open_learner(run)
    routes = _routes(learner.acting, EpisodeStore(run.episodes))
    if not METHODS[run.recipe.online.method].targets:
        return [routes]
    task, optimistic = _values(learner)
    if learner.task == learner.optimistic:
        pictures = [_heat_map("The one critic", task)]
    else:
        bonus = max(run.recipe.online.bonus, 0.01)
        pictures = [
            _heat_map("Task critic", task),
            _heat_map("Optimistic critic", optimistic),
            _heat_map("Optimistic minus task", optimistic - task, (-bonus, bonus), "coolwarm"),
        ]
    if for_report and run.recipe.online.method == "qoil":
        pictures.insert(2, _one_critic_picture(run))
    return [*pictures, routes]


def _one_critic_picture(run: RunFolder) -> Picture:
    """What a single critic makes of the same episodes, after as many updates."""
    spec = maze.describe(run.recipe.robot)
    settings = run.recipe.online.for_task(spec.max_steps, spec.layout).model_copy(update={"method": "one-critic"})
    torch.manual_seed(run.recipe.seed)
    learner = Learner(Residual(load_residual(run.residual).config), settings, torch.device("cpu"))
    for index, episode in enumerate(EpisodeStore(run.episodes)):
        if episode.outcome != "discarded":
            learner.add(episode_trajectory(episode, spec, 0, torch.zeros(len(episode) + 1, 0)))
            learner.train(int(settings.updates_per_step * len(episode)), seed=index)
    return _heat_map("One critic, same episodes", _values(learner)[0])


def _obs(residual: Residual, positions: NDArray) -> ResidualObs:
    rest = torch.zeros(len(positions), 2)
    base = torch.zeros(len(positions), residual.config.horizon, 2)
    state = torch.tensor(positions, dtype=torch.float32)
    return ResidualObs(rest[:, :0], state, base, rest, rest, state)


@torch.no_grad()
def _values(learner: Learner) -> tuple[NDArray, NDArray]:
    """Of the policy's own action at each point, and NaN in the walls."""
    side = len(maze.PLAN) * SAMPLES_PER_CELL
    along = (0.5 - (np.arange(side) + 0.5) / side) * len(maze.PLAN)
    grid = _obs(learner.acting, np.stack(np.meshgrid(along, along, indexing="ij"), -1).reshape(-1, 2))
    values = learner.targets(learner.acting.encode(grid), learner.acting(grid)).view(-1, side, side).numpy()
    values[:, maze.WALLS.repeat(SAMPLES_PER_CELL, 0).repeat(SAMPLES_PER_CELL, 1)] = np.nan
    return values[learner.task].mean(0), values[learner.optimistic].mean(0)


def _heat_map(
    title: str, values: NDArray, scale: tuple[float, float] = VALUE_SCALE, colours: str = "viridis"
) -> Picture:
    """Every critic is drawn on one scale, which a bar along the bottom shows."""
    low, high = scale
    palette = colormaps[colours].with_extremes(bad=np.array(WALL[::-1]) / 255)
    shares = cv2.resize((values - low) / (high - low), (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    shares[-BAR:] = np.linspace(0, 1, SIDE)
    picture = np.ascontiguousarray(palette(shares, bytes=True)[..., 2::-1])
    for text, left, colour in ((f"{low:g}", 3, (255, 255, 255)), (f"{high:g}", SIDE - 36, (0, 0, 0))):
        cv2.putText(picture, text, (left, SIDE - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
    meaning = (
        "How well it expects to do from each spot" if scale == VALUE_SCALE else "Red is where the bonus still counts"
    )
    return Picture(
        title, f"{meaning}. Values run from {np.nanmin(values):.2f} to {np.nanmax(values):.2f}.", _png(picture)
    )


@torch.no_grad()
def _routes(residual: Residual, episodes: Iterable[Episode]) -> Picture:
    floor = np.where(maze.WALLS[..., None], WALL, [243, 240, 238]).astype(np.uint8)
    picture = cv2.resize(floor, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    for episode in episodes:
        for point in (maze.in_picture(episode.state[:-1][episode.taken_over]) * SIDE).astype(int).tolist():
            cv2.circle(picture, point, 1, (13, 115, 217), -1)
    route = [maze.START]
    while len(route) < 200 and np.linalg.norm(route[-1] - maze.GOAL) >= maze.GOAL_RADIUS:
        for action in residual(_obs(residual, route[-1][None]))[0].numpy():
            route.append(maze.moved(route[-1], action))
    points = (maze.in_picture(np.array(route)) * SIDE).astype(np.int32)
    cv2.polylines(picture, [points], False, (208, 102, 31), 3, cv2.LINE_AA)
    return Picture("Takeovers and route", "Orange: steps under takeover. Blue: the policy's route now.", _png(picture))


def _png(picture: NDArray) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()
