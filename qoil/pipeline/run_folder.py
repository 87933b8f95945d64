"""The run folder: where everything is, and which settings its finished work depends on."""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qoil.errors import UserError
from qoil.pipeline.recipe.files import dump_yaml, read_recipe
from qoil.pipeline.recipe.load import validate
from qoil.pipeline.recipe.schema import Recipe
from qoil.rl.settings import MethodName
from qoil.storage import atomic, require_version

RESULTS_VERSION = 1

_TASK = (
    "robot.type",
    "robot.task",
    "robot.cameras",
    "robot.image_size",
    "robot.state_based",
    "robot.max_steps",
    "robot.fps",
    "robot.units",
    "robot.driver.type",
)
# No stored work depends on these, so ports and input devices may change in the middle of a run.
_ALWAYS_FREE = (
    "online.steps",
    "online.keep_every",
    "online.push_to",
    "finetune.save_every",
    "operator.device.*",
    "operator.pedals*",
    "robot.driver.*port",
    "robot.driver.*index_or_path",
    "robot.driver.*serial_number_or_name",
    "robot.joints.*.home",
    "robot.joints.*.noise",
    "robot.homing_speed",
    "robot.models.*",
    "robot.*_clearance",
)


class RunFolder:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.root = recipe.out
        self.recipe_file = self.root / "recipe.yaml"
        self.recordings = self.root / "recordings"
        self.demos = self.root / "demos"
        self.finetuning = self.root / "finetuning"
        self.vla = self.root / "vla"
        self.episodes = self.root / "episodes"
        self.features = self.root / "features"
        self.residual = self.root / "residual"
        self.history = self.root / "history"
        self.trials = self.root / "trials"
        self.logs = self.root / "logs"
        self.results = self.root / "results.json"
        self.report = self.root / "report.html"

    def with_method(self, method: MethodName) -> "RunFolder":
        """This run, or one beside it that differs only in its method."""
        if method == self.recipe.online.method:
            return self
        online = self.recipe.online.model_copy(update={"method": method})
        return RunFolder(self.recipe.model_copy(update={"online": online, "out": Path(f"{self.root}-{method}")}))

    def refuse_changes(self) -> None:
        """Stop if the folder is not ours, or holds work that was done under other settings."""
        if not self.recipe_file.exists():
            if self.root.exists() and (self.root.is_file() or _holds_files(self.root)):
                raise UserError(f"{self.root} exists and is not a run folder. Choose another with --out=DIR.")
            return
        fields = read_recipe(self.recipe_file)
        require_version(self.recipe_file, fields.get("version"), self.recipe.version)
        before, now = _flatten(validate(fields, str(self.recipe_file))), _flatten(self.recipe)
        changes = [
            f"  {key} was {before.get(key)!r} and is now {now.get(key)!r}, and {work} depends on it."
            for key in sorted(before | now)
            if before.get(key) != now.get(key) and (work := self._work_that_needs(key))
        ]
        if changes:
            advice = f"Set it back, use {self.recipe_file} as the recipe, or start a new run with --out=DIR."
            raise UserError("\n".join(["A setting has changed since this run began:", *changes, advice]))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other commands, and record the recipe."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another command is at work in {self.root}. Wait for it, or use --out=DIR.") from None
        with lock:
            self.refuse_changes()
            with atomic(self.recipe_file) as draft:
                draft.write_text(dump_yaml(self.recipe.model_dump(mode="json")), encoding="utf-8")
            yield

    def _work_that_needs(self, key: str) -> Path | None:
        finetune = ("seed", "demos", "vla", "finetune")
        needs = {
            self.recordings: (
                "seed",
                "demos.path",
                "operator.expert",
                "operator.demo_noise",
                "operator.noise_memory",
                *_TASK,
            ),
            self.demos: ("demos.count", "instruction"),
            self.finetuning / "state.safetensors": finetune,
            self.vla: finetune,
            self.episodes: ("seed", "instruction", "demos", "robot", "operator", "residual", "online"),
            self.trials: ("seed", "instruction", *_TASK),
        }
        if not any(fnmatchcase(key, pattern) for pattern in _ALWAYS_FREE):
            for work, blocks in needs.items():
                if (work.is_file() or _holds_files(work)) and any(f"{key}.".startswith(f"{b}.") for b in blocks):
                    return work
        return None


def _holds_files(folder: Path) -> bool:
    return any(folder.glob("[!.]*"))


def _flatten(recipe: Recipe) -> dict[str, Any]:
    def leaves(block: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in block.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    return dict(leaves(recipe.model_dump(mode="json"), ""))
