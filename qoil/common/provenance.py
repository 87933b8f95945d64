"""What a stored thing was made from, so that it is never used once that has changed."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

type Inputs = dict[str, Any]  # nested blocks of JSON values


def fingerprint(*parts: Any) -> str:
    """A short hash of arrays, bytes and JSON values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = part.tobytes()
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else _json(part).encode()).digest())
    return digest.hexdigest()[:16]


def changes(recorded: Inputs, present: Inputs) -> list[str]:
    """A phrase for each recorded value that is now another. One that was not recorded is no change."""
    now = dict(_leaves(json.loads(_json(present))))
    return [
        f"{key} was {_short(value)} and is now {_short(now.get(key))}"
        for key, value in _leaves(recorded)
        if value != now.get(key)
    ]


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _leaves(block: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in block.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
