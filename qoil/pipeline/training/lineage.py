"""What a run's residual must have been learned from, and whether a checkpoint was."""

from dataclasses import asdict
from itertools import accumulate
from pathlib import Path

from qoil.common.errors import DamagedFile
from qoil.common.provenance import Inputs, changes, fingerprint
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.interfaces import RobotSpec
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.history import learner_facts
from qoil.residual.checkpoint import load_residual
from qoil.residual.files import training_behind
from qoil.vla.data.demos import Demos


class Lineage:
    def __init__(self, run: RunFolder, spec: RobotSpec, base: str, instruction: str, demos: Demos | None) -> None:
        recipe = run.recipe
        self.settings = recipe.online.for_task(spec.max_steps, spec.layout)
        self.inputs: Inputs = {
            "seed": recipe.seed,
            "instruction": instruction,
            "the VLA": base,
            "the demos' content": demos and demos.identity,
            "residual": recipe.residual.model_dump(mode="json"),
            "online": self.settings.model_dump(mode="json", exclude=self.settings.BESIDE_LEARNING),
            "robot": {"reach": spec.reach, "plan_delay": recipe.plan_delay, "stages": len(spec.stages)},
            "limits": asdict(spec.limits),
        }
        # For each count of episodes, a hash of that many with their verdicts.
        self.chain = list(accumulate(EpisodeStore(run.episodes), link, initial=""))

    def objection(self, checkpoint: Path) -> str | None:
        """Why training cannot go on from this checkpoint, if it cannot."""
        try:
            facts = learner_facts(checkpoint)
            load_residual(checkpoint)
        except DamagedFile:
            return f"a file in {checkpoint} is missing or damaged"
        if "made_from" not in facts:
            return "the residual is from an earlier release"
        if found := changes(facts["made_from"], self.inputs):
            return "; ".join(found)
        if facts["episodes"] >= len(self.chain) or facts["chain"] != self.chain[facts["episodes"]]:
            return "an episode or its verdict has changed"
        return None

    def is_current(self, residual: Path) -> bool:
        """Whether it can be used as it stands. One from the first release records nothing, and is taken on trust."""
        try:
            load_residual(residual)
            facts, behind = learner_facts(residual), training_behind(residual)["episodes"]
        except DamagedFile:
            return False
        if "made_from" not in facts:
            return True
        return not self.objection(residual) and (facts["episodes"], facts["behind"]) == (len(self.chain) - 1, behind)


def link(chain: str, episode: Episode) -> str:
    return fingerprint(chain, episode.identity, episode.outcome)
