"""The methods, as choices over the one learner."""

from dataclasses import dataclass
from typing import Literal

type MethodName = Literal["qoil", "one-critic", "bc-rl", "hil"]


@dataclass(frozen=True)
class Method:
    bonus: Literal["optimistic critic", "in the reward"] | None
    clones: bool  # whether the cloning and anchor losses apply


METHODS: dict[MethodName, Method] = {
    "qoil": Method("optimistic critic", clones=True),
    "one-critic": Method("in the reward", clones=True),
    "bc-rl": Method(None, clones=True),
    "hil": Method(None, clones=False),
}
