"""The server's work: it mirrors a PC's episodes, learns from them, and plans."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import median

from qoil.common.errors import UserError
from qoil.pipeline.control.planner import LocalPlans, Plan
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import Observation
from qoil.pipeline.remote.messages import Manifest, Progress, Session, Task
from qoil.pipeline.run.artifacts import base_identity, instruction_for, open_base, training_demos
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.training.workers import ProcessTraining
from qoil.residual.files import WEIGHTS


class Host:
    def __init__(self, run: RunFolder) -> None:
        self.run, self.episodes = run, EpisodeStore(run.episodes)
        if not (demos := training_demos(run)) or not run.recipe.vla:
            raise UserError("`serve` needs a recipe with demos and a VLA.")
        self.task = Task(
            layout=demos.layout,
            instruction=instruction_for(run.recipe, demos),
            base=base_identity(run),
            median_demo_steps=median(map(len, demos.episodes)),
        )
        self._mirrored: Manifest = {}
        self._session: Session | None = None  # without its episodes
        self._plans: LocalPlans | None = None
        self._training: ProcessTraining | None = None
        self._handed_over = 0  # how many episodes the learner has been told of
        self._opener, self._opening = ThreadPoolExecutor(1, "session"), Future[None]()
        self._opening.set_result(None)
        self._lock = threading.Lock()

    def sync(self, session: Session) -> Progress:
        """Move towards what the PC asks for, and say how far that has got."""
        with self._lock:
            try:
                return self._sync(session)
            except Exception:
                self._session = None  # so that the next call starts afresh
                raise

    def plan(self, observation: Observation, seed: int) -> Plan | None:
        """None while no session is open, as after a restart."""
        return plans.plan(observation, seed) if (plans := self._plans) else None

    def close(self) -> None:
        if self._training:
            self._training.close()
        self._training = self._plans = None

    def _sync(self, session: Session) -> Progress:
        if not self._opening.done():
            return Progress()
        settings = session.model_copy(update={"episodes": {}})
        if differences := self.task.layout.differences(session.spec.layout, "the server's demos", "the PC's robot"):
            raise UserError("\n".join(differences))
        mended = session.learn and self._take_verdicts(session.episodes)
        missing = sorted(session.episodes.keys() - self._mirrored.keys()) if session.learn else []
        if settings != self._session:
            if not missing:  # episodes from another VLA need plans, which the learner makes only as it starts
                self._session, self._opening = settings, self._opener.submit(self._open, settings)
            return Progress(missing=missing)
        self._opening.result()
        if self._training and (mended or self._handed_over < len(self._mirrored)):
            self._handed_over = len(self._mirrored)
            self._training.learn()
        idle = (not self._training or self._training.check()) and not missing
        weights = self.run.residual / WEIGHTS
        return Progress(
            missing=missing, ready=True, idle=idle, weights=str(self._training and weights.stat().st_mtime_ns)
        )

    def _take_verdicts(self, wanted: Manifest) -> bool:
        """Refuses another run's episodes. True if a verdict has changed."""
        for index in set(self.episodes.indices()) - self._mirrored.keys():
            episode = self.episodes.read(index, frames=False)
            self._mirrored[index] = episode.identity, episode.outcome
        foreign = [index for index, own in self._mirrored.items() if own[0] != wanted.get(index, own)[0]]
        if foreign or max(self._mirrored, default=-1) > max(wanted, default=-1):
            raise UserError(
                f"The server's {self.run.episodes} holds episodes that this PC's run does not. Copy them to the PC, "
                "or serve from another folder with --out=DIR, --demos.path and --vla.finetuned."
            )
        changed = [index for index, own in self._mirrored.items() if own != wanted.get(index, own)]
        for index in changed:
            self.episodes.correct(index, wanted[index][1])
            self._mirrored[index] = wanted[index]
        return bool(changed)

    def _open(self, session: Session) -> None:
        """The learner needs the whole VLA only as it starts, so the planner loads after it."""
        self.close()
        console.print(f"Opening a session {'with' if session.learn else 'without'} a learner.")
        own = self.run.recipe
        residual = session.residual.model_copy(update={"pretrained": own.residual.pretrained})  # no path is taken
        run = RunFolder(own.model_copy(update={"residual": residual, "online": session.online}))
        if session.learn:
            self._handed_over, self._training = len(self._mirrored), ProcessTraining(run, session.spec)
            self._training.wait()
        self._plans = LocalPlans(open_base(run, self.task.layout, self.task.instruction))
