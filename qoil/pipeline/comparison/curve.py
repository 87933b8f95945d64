"""One run's learning curve: unassisted evaluations at fixed counts of training steps."""

from dataclasses import asdict, dataclass
from itertools import pairwise

from qoil.errors import UserError
from qoil.pipeline.recipe.schema import Recipe
from qoil.storage import read_json, write_json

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
        stored = read_json(self._file, VERSION) if self._file.exists() else self._protocol | {"points": []}
        for key, value in self._protocol.items():
            if stored[key] != value:
                raise UserError(f"compare.{key} was {stored[key]} for {self._file}. Set it back, or use --out=DIR.")
        self.points = [Point(**point) for point in stored["points"] if point["steps"] <= self._budget]

    def add(self, point: Point) -> None:
        self.points.append(point)
        write_json(self._file, {"version": VERSION, **self._protocol, "points": [*map(asdict, self.points)]})

    def next_mark(self) -> int | None:
        """None once the run is finished."""
        mark = len(self.points) * self._settings.every
        return None if mark > self._budget or (self._settings.stop_at_target and self.reached()) else mark

    def reached(self) -> Point | None:
        """The second of the first two evaluations in a row that hold the target."""
        held = (
            later
            for earlier, later in pairwise(self.points)
            if min(earlier.success, later.success) >= self._settings.target
        )
        return next(held, None)

    def effort(self) -> int:
        """Operator steps until the target held, or else all that the run used."""
        return (self.reached() or self.points[-1]).operator_steps
