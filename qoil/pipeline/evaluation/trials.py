"""Evaluation trials: one folder for each policy and set of conditions. Trial N of every policy has the same start."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from qoil.common.provenance import fingerprint
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.interfaces import Policy, RobotSpec
from qoil.pipeline.run.folder import RunFolder


class Trial(NamedTuple):
    policy: str  # its name in the results
    number: int
    seed: int


@dataclass(eq=False)
class PolicyTrials:
    policy: Policy
    store: EpisodeStore
    counted: dict[int, int] = field(init=False)  # for each trial so far, its episode in the store

    def __post_init__(self) -> None:
        self.recount()

    def recount(self) -> None:
        self.counted = {each.setup["trial"]: index for index, each in self.store.items() if each.counts_as_trial}

    def trials(self, count: int) -> list[Episode]:
        return [self.store.read(self.counted[trial], frames=False) for trial in range(count)]

    def repeats(self, count: int) -> int:
        """How many episodes among the first `count` trials were abandoned and run again."""
        return sum(episode.setup["trial"] < count and not episode.counts_as_trial for episode in self.store)


def trial_store(run: RunFolder, policy: str, spec: RobotSpec, instruction: str, horizon: int) -> EpisodeStore:
    """`policy` names the base or a residual by its hash. Trials under other conditions go in another folder."""
    recipe = run.recipe
    robot = recipe.robot.identity, asdict(spec.limits), spec.stages, spec.max_steps, recipe.plan_delay
    judge = ["detector"] if recipe.for_evaluation().detector == "judge" else []
    return EpisodeStore(run.trials / f"{policy}-{fingerprint(recipe.seed, instruction, horizon, *robot, *judge)[:8]}")
