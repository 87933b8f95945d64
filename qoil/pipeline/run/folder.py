"""The run folder: where everything is. Its episodes are the asset, and the rest can be made again from them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from qoil.common.errors import DamagedFile, UserError
from qoil.common.provenance import Inputs, changes
from qoil.common.storage import atomic, read_json, remove_drafts, write_json
from qoil.pipeline.display import console
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.recipe.files import dump_yaml, merge, read_recipe
from qoil.pipeline.recipe.load import STORED, is_stored_recipe, validate
from qoil.pipeline.recipe.migration import migrated
from qoil.pipeline.recipe.schema import Recipe
from qoil.rl.settings import MethodName

RESULTS_VERSION = RECORD_VERSION = 1
RECORD = "made_from.json"
OWN_FOLDER = "$out"  # at the start of a path in a recipe


class RunFolder:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.root = recipe.out
        self.recipe_file = self.root / STORED
        self.recordings = self.root / "recordings"
        self.demos = self.root / "demos"
        self.finetuning = self.root / "finetuning"
        self.vla = self.root / "vla"
        self.episodes = self.root / "episodes"
        self.features = self.root / "features"
        self.residual = self.root / "residual"
        self.history = self.root / "history"
        self.trials = self.root / "trials"
        self.deployed = self.root / "deployed"
        self.distilling = self.root / "distilling"
        self.distilled = self.root / "distilled"
        self.logs = self.root / "logs"
        self.results = self.root / "results.json"
        self.report = self.root / "report.html"
        self._lock = FileLock(self.root / ".lock")

    def with_method(self, method: MethodName) -> "RunFolder":
        """This run, or one beside it that differs only in its method."""
        if method == self.recipe.online.method:
            return self
        online = self.recipe.online.model_copy(update={"method": method})
        return RunFolder(self.recipe.model_copy(update={"online": online, "out": Path(f"{self.root}-{method}")}))

    def resolve(self, source: str) -> str:
        if source.startswith(f"{OWN_FOLDER}/"):
            return os.path.normpath(self.root.absolute() / source.removeprefix(f"{OWN_FOLDER}/"))
        return source

    @property
    def trains_its_vla(self) -> bool:
        return self.recipe.vla is not None and not self.recipe.vla.finetuned

    def refuse_changes(self) -> None:
        """Stop if the folder is not ours, if its episodes would lose their meaning, or if its VLA would be stale."""
        has_episodes = any(len(EpisodeStore(folder)) for folder in (self.recordings, self.episodes))
        if not self._stored_recipe() and not has_episodes and not read_record(self.vla):
            if self.root.is_file() or any(self.root.glob("[!.]*")):
                raise UserError(f"{self.root} exists and is not a run folder. Choose another with --out=DIR.")
            return
        self.require_same_robot()
        if self.trains_its_vla:
            self.require_fresh_vla(vla_inputs(self.recipe))

    def require_same_robot(self) -> None:
        stored = self._stored_recipe()
        for folder in (self.recordings, self.episodes, self.demos):
            identity = _identity_of(folder) or (stored.robot.identity if stored and folder.exists() else {})
            if found := changes({"robot": identity}, {"robot": self.recipe.robot.identity}):
                self._refuse(found, f"{folder} is from that robot and task", "start a new run with --out=DIR")

    def require_fresh_vla(self, inputs: Inputs) -> None:
        """Fine-tuning takes too long to repeat unasked, so a VLA that no longer follows from `inputs` is refused."""
        for folder in (self.vla, self.finetuning):
            recorded = self.vla_record(folder)
            if found := changes(recorded, merge(recorded, inputs)):
                remedy = f"delete {folder} to fine-tune again, which keeps the episodes"
                self._refuse(found, f"{folder} was fine-tuned that way", remedy)

    def vla_record(self, folder: Path | None = None) -> Inputs:
        """What the weights in `vla/` or `finetuning/` were made from. The first release kept only the recipe."""
        folder = folder or self.vla
        if not any(folder.glob("*.safetensors")):
            return {}
        return read_record(folder) or (vla_inputs(stored) if (stored := self._stored_recipe()) else {})

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other commands, clear up after any that was killed, and record the recipe."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another command is at work in {self.root}. Wait for it, or use --out=DIR.") from None
        with lock:
            if self._lock.lock_counter == 1:
                self.refuse_changes()
                self._tidy()
                with atomic(self.recipe_file) as draft:
                    draft.write_text(dump_yaml(self.recipe.model_dump(mode="json", exclude={"out"})), encoding="utf-8")
            yield

    @property
    def busy(self) -> bool:
        """Whether another command is at work in it."""
        try:
            with self._lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    def latest_trials(self, policy: str) -> list[Episode]:
        """`policy` is how their folder's name starts."""
        folders = sorted(self.trials.glob(f"{policy}*/"), key=lambda folder: folder.stat().st_mtime)
        return [trial for trial in EpisodeStore(folders[-1]) if trial.counts_as_trial] if folders else []

    def forget_results(self) -> None:
        """They describe a residual that has been replaced. Its trials stay."""
        self.results.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

    def _tidy(self) -> None:
        remove_drafts(self.root)
        if not read_record(self.vla) and (recorded := self.vla_record()):
            write_record(self.vla, recorded)  # before the recipe that it comes from is replaced
        for folder in (self.recordings, self.episodes, self.deployed, *self.trials.glob("*/")):
            for path in EpisodeStore(folder).set_aside_damaged():
                console.print(f"{path.name} in {folder} is damaged. It is set aside in {path.parent}.")

    def _stored_recipe(self) -> Recipe | None:
        """None if there is none that can be read."""
        try:
            fields = read_recipe(self.recipe_file)
        except (OSError, UserError):
            return None
        if not is_stored_recipe(self.recipe_file, fields):
            return None
        fields = migrated(fields, str(self.recipe_file))
        with suppress(UserError):
            return validate(fields | {"out": self.root}, str(self.recipe_file))
        return None

    def _refuse(self, found: list[str], reason: str, remedy: str) -> None:
        lines = [f"A setting has changed, and {reason}:", *(f"  {change}." for change in found)]
        raise UserError("\n".join([*lines, f"Set it back, use {self.recipe_file} as the recipe, or {remedy}."]))

    def __reduce__(self) -> tuple[type, tuple[Recipe]]:
        return RunFolder, (self.recipe,)  # a worker's process gets no lock


def vla_inputs(recipe: Recipe) -> Inputs:
    """The settings that a VLA is made from. Where its demos lie does not matter, only what they hold."""
    inputs = recipe.model_dump(mode="json", include={"seed", "instruction", "demos", "vla", "finetune"})
    del inputs["demos"]["path"], inputs["finetune"]["save_every"], inputs["finetune"]["on_cpu"]
    (inputs["vla"] or {}).pop("trusted", None)
    if recipe.demos.path:  # these two shape only the demos that a run collects itself
        del inputs["demos"]["count"], inputs["instruction"]
    return inputs


def read_record(folder: Path) -> Inputs:
    """What the folder was made from, or nothing if it does not say."""
    with suppress(DamagedFile):
        return read_json(folder / RECORD, RECORD_VERSION)
    return {}


def write_record(folder: Path, inputs: Inputs) -> None:
    write_json(folder / RECORD, {"version": RECORD_VERSION, **inputs})


def _identity_of(folder: Path) -> Inputs:
    store = EpisodeStore(folder)
    for index in reversed(store.indices()):
        with suppress(DamagedFile):
            return store.read(index, frames=False).setup.get("identity", {})
    return {}
