"""One run's learning curve: unassisted evaluations at fixed counts of training steps."""

from dataclasses import asdict, dataclass
from itertools import pairwise

from qoil.common.errors import UserError
from qoil.common.provenance import changes
from qoil.common.storage import read_json, write_json
from qoil.pipeline.recipe.schema import Recipe

VERSION = 1
FILE = "curve.json"


@dataclass(frozen=True)
class Point:
    steps: int  # the mark that training had just passed
    operator_steps: int
    successes: int
    trials: int

    @property
    def success(self) -> float:
        return self.successes / self.trials


class Curve:
    def __init__(self, recipe: Recipe) -> None:
        self._settings, self._budget, self._file = recipe.compare, recipe.online.steps, recipe.out / FILE
        self._protocol = recipe.compare.model_dump(include={"every", "trials", "target", "stop_at_target"})
        # Its points are trials of checkpoints that are gone, so a curve cannot be made again, only refused.
        self._made_from = recipe.model_dump(mode="json", include={"robot", "operator", "residual", "online"})
        for key in ("steps", "keep_every", "push_to"):
            del self._made_from["online"][key]
        stored = read_json(self._file, VERSION) if self._file.exists() else self._protocol | {"points": []}
        recorded = {"compare": {key: stored[key] for key in self._protocol}, **stored.get("made_from", {})}
        if found := changes(recorded, {"compare": self._protocol, **self._made_from}):
            raise UserError(f"{found[0]}, and {self._file} depends on it. Set it back, or use --out=DIR.")
        self.points = [Point(**point) for point in stored["points"] if point["steps"] <= self._budget]

    def add(self, point: Point) -> None:
        self.points.append(point)
        stored = {"version": VERSION, **self._protocol, "made_from": self._made_from}
        write_json(self._file, stored | {"points": [*map(asdict, self.points)]})

    def next_mark(self) -> int | None:
        """None once the run is finished."""
        if not self.points:
            return 0
        last, every = self.points[-1].steps, self._settings.every
        finished = last == self._budget or (self._settings.stop_at_target and self.reached())
        return None if finished else min((last // every + 1) * every, self._budget)

    def reached(self) -> Point | None:
        """The second of the first two evaluations in a row that hold the target."""
        target = self._settings.target
        held = (later for earlier, later in pairwise(self.points) if min(earlier.success, later.success) >= target)
        return next(held, None)

    def effort(self) -> int:
        """Operator steps until the target held, or else all that the run used."""
        return (self.reached() or self.points[-1]).operator_steps
