"""What the speed benchmarks share: timing, made-up demos, and the closing line."""

import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from qoil.common.hardware import best_device, fastest_exact_products
from qoil.common.layout import Layout
from qoil.pipeline.episode import Episode
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.episode.frames import Footage

DEVICE = best_device()
AS_THE_COMMANDS_RUN = ExitStack()  # a peer in this process gets the same matrix library
AS_THE_COMMANDS_RUN.enter_context(fastest_exact_products())
JOINTS = tuple(f"{side}_joint{number}.pos" for side in ("left", "right") for number in range(7))
INSTRUCTION = "Put both items in the bag and lift it"


def seconds_each(calls: dict[str, Callable[[], object]], rounds: int, repeats: int = 1) -> dict[str, float]:
    """The median time of each call. They take turns, so that a busy spell slows them all alike."""

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / repeats

    _warm_up, *times = ([timed(call) for call in calls.values()] for _ in range(rounds + 1))
    return {name: statistics.median(own) for name, own in zip(calls, zip(*times, strict=True), strict=True)}


def write_demos(folder: Path, count: int, steps: int, cameras: dict[str, tuple[int, int]]) -> Layout:
    """Two arms that wander, and smooth random pictures."""
    random, joints = np.random.default_rng(0), JOINTS

    def demo() -> Episode:
        path = random.normal(size=(steps + 1, len(joints))).cumsum(0).astype(np.float32)
        frames = {
            name: Footage.of(cv2.resize(random.integers(256, size=(6, 8, 3), dtype=np.uint8), size[::-1]) for _ in path)
            for name, size in cameras.items()
        }
        others = "time", "command", "velocity", "base", "lag", "age", "stage", "progress", "proposal"
        unused = dict.fromkeys(others, path)
        return Episode("success", state=path, action=path[1:], takeover=path[1:] > 0, frames=frames, **unused)

    layout = Layout(joints, joints, cameras, 30)
    write_dataset((demo() for _ in range(count)), layout, INSTRUCTION, folder)
    return layout


def finish(sizes: dict[str, dict[str, Any]], **more: Any) -> None:
    """Each size has `ours` and one or more times named `peer...`, of which the fastest counts."""
    for times in sizes.values():
        times["ratio"] = min(value for name, value in times.items() if name.startswith("peer")) / times["ours"]
    machine = {"device": str(DEVICE), "threads": torch.get_num_threads(), "cores": os.cpu_count()}
    print(json.dumps({**machine, "sizes": sizes, **more, "ratio": min(times["ratio"] for times in sizes.values())}))
