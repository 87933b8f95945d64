"""Where a run stands. The terminal and the console both show this one model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qoil.pipeline.display import activities
from qoil.pipeline.episode import Episode, EpisodeStore, Outcome
from qoil.pipeline.episode.stats import OnlineStats
from qoil.pipeline.interfaces import RobotSpec, Role, Subscriber
from qoil.pipeline.operator.phases import BANNERS, Event, Phase, Status

_ENDINGS: dict[Outcome, str] = {
    "success": "succeeded",
    "failure": "failed",
    "timeout": "ran out of time",
    "interrupted": "was interrupted",
    "discarded": "was discarded",
}
_WORK = {
    "collect": ("Recording demos", "demos"),
    "dataset": ("Writing the demos", "demos"),
    "encode": ("Encoding the demos", "frames"),
    "finetune": ("Fine-tuning the VLA", "steps"),
    "read": ("Reading the demos", "demos"),
    "learn": ("Learning from the stored episodes", "episodes"),
    "online": ("Training", "steps"),
    "evaluate": ("Evaluating", "trials"),
}


@dataclass(frozen=True)
class View:
    """Words for the operator. Each may be empty. None of them says which policy is running."""

    banner: str
    keys: str
    note: str
    last: str  # how the last episode ended
    time_left: str
    work: str  # what the program is doing, and how far it has got
    share_done: float | None  # of that work
    learning: list[str]  # whether it is working


class RunState(Subscriber):
    """It is also a panel, on which nothing can be pressed."""

    def __init__(
        self,
        online: EpisodeStore,
        base_trials: Sequence[Episode] = (),
        detector: Callable[[], object] = lambda: None,
        arms_move: bool = True,
    ) -> None:
        """`detector` gives a sentence on how often it agrees, if there is one."""
        self._online, self._base_trials, self._detector, self._arms_move = online, base_trials, detector, arms_move
        self.spec: RobotSpec | None = None
        self.on_station_close()

    @property
    def training(self) -> bool:
        return self._store is not None and self._store.folder == self._online.folder

    def on_station_open(self, spec: RobotSpec) -> None:
        self.spec = spec

    def on_station_close(self) -> None:
        self.status: Status | None = None
        self.role: Role | None = None
        self.stats = OnlineStats()
        self._store: EpisodeStore | None = None
        self._last: tuple[EpisodeStore, int] | None = None
        self._counted: tuple[int, dict[int, Outcome]] = 0, {}
        self._ending, self._time_left, self._agreement = "", "", ""

    def on_episode_start(self, role: Role, store: EpisodeStore | None) -> None:
        self.role, self._store, self._time_left = role, store, ""
        if self.training:
            self._agreement = str(self._detector() or "")
            self._recount()

    def on_time(self, steps_left: int) -> None:
        assert self.spec
        running = self.status and self.status.phase in (Phase.POLICY, Phase.OPERATOR, Phase.PAUSED)
        shown = running and self.role != "demonstrate"
        self._time_left = f"{-(-steps_left // self.spec.layout.fps)} s left" if shown else ""
        if activities:
            activities[-1].detail = self._time_left

    def on_episode_saved(self, index: int, episode: Episode) -> None:
        assert self._store is not None
        self._last, self._time_left = (self._store, index), ""
        help = " with help" if episode.succeeded and episode.operator_steps and self.role != "demonstrate" else ""
        judge = ", says the detector" if episode.succeeded and episode.setup["judge"] == "detector" else ""
        # A trial's number would give away its policy.
        self._name = f"Episode {index}" if self.training or self.role == "demonstrate" else "The last episode"
        self._ending = f"{self._name} {_ENDINGS[episode.outcome]}{help}{judge}."
        if self.training:
            self.stats.add(episode)
            self._counted = self._counted[0] + 1, self._counted[1]

    def mender(self) -> Callable[[Outcome], None] | None:
        """A way to give the last episode another verdict, if there has been one."""
        return self._mend if self._last else None

    def events(self) -> list[Event]:
        return []

    def show(self, status: Status) -> None:
        self.status = status

    def view(self) -> View:
        status, activity = self.status, next(reversed(activities), None)
        title, unit = _WORK.get(activity.title, (activity.title, "")) if activity else ("Starting", "")
        counted = activity if activity and activity.total else None
        work = f"{title}: {counted.done:,} of {counted.total:,} {unit}" if counted else title
        banner, keys = BANNERS[status.phase] if status else ("SCRIPTED OPERATOR" if self.role else title.upper(), "")
        if status and status.phase == Phase.WAITING and not self._arms_move:
            banner = "READY"
        note = status.note if status else ""
        if status and status.role == "watch" and not status.asking and status.phase != Phase.HOMING:
            note = f"{note} Hands off: take over only for safety.".strip()
        share = counted.done / counted.total if counted and counted.total else None
        keys = "" if status and status.asking else keys
        return View(banner, keys, note, self._ending, self._time_left, work, share, self._learning())

    def _learning(self) -> list[str]:
        if not self.training:
            return []
        (won, tried), base, lines = self.stats.hands_off, self._base_trials, []
        if tried:
            lines.append(f"Left alone, it succeeded {won} of the last {tried} times.")
        if base:
            lines.append(f"The VLA by itself succeeded {sum(each.succeeded_alone for each in base)} of {len(base)}.")
        if self.stats.curve:
            lines.append(f"Lately {self.stats.takeover_share:.0%} of steps were taken over: {self.stats.trend}.")
        return [*lines, self._agreement] if self._agreement else lines

    def _mend(self, outcome: Outcome) -> None:
        assert self._last
        store, index = self._last
        store.correct(index, outcome)
        self._ending = f"{self._name} {_ENDINGS[outcome]}, as you now say."
        if self.training:
            self._recount()

    def _recount(self) -> None:
        if (present := (len(self._online), self._online.corrected)) != self._counted:
            self.stats, self._counted = OnlineStats(self._online), present
