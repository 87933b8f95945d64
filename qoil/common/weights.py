"""Tensors and optimiser state on disk, without pickle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from qoil.common.storage import read_arrays, write_arrays

_OPTIMIZER = "optimizer."


def write_tensors(path: Path, tensors: Mapping[str, Tensor], version: int, **facts: Any) -> None:
    write_arrays(path, {name: tensor.numpy(force=True) for name, tensor in tensors.items()}, version, **facts)


def read_tensors(path: Path, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    arrays, facts = read_arrays(path, version)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}, facts


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{_OPTIMIZER}{index}.{name}": tensor for index in state for name, tensor in state[index].items()}


def load_optimizer(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Restore what `optimizer_tensors` gave, and return the other tensors."""
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        if key.startswith(_OPTIMIZER):
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return {key: tensor for key, tensor in tensors.items() if not key.startswith(_OPTIMIZER)}
