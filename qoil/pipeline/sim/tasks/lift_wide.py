"""Lift with the cube anywhere on a table 40 cm deep and 66 cm wide, which 25 demos cover only thinly."""

from qoil.pipeline.sim.task import View
from qoil.pipeline.sim.tasks.lift import Lift


class LiftWide(Lift):
    spread = 0.2, 0.33
    views = (View("agentview", (0.62, 0, 1.56), (0.04, 0, 0.82)),)  # from its stock place, it misses the corners
