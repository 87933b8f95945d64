"""However a session ends, the arms stop and hold. They park when the operator says, before the driver lets go."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from qoil.common.errors import DeviceFault, OperatorQuit, UserError
from qoil.pipeline.display import console
from qoil.pipeline.operator.person import Person
from qoil.pipeline.operator.phases import Action
from qoil.pipeline.operator.realtime import Signals
from qoil.pipeline.rig.bus import a_camera_is_down, has_given_up, leave_holding
from qoil.pipeline.rig.robot import RigRobot

UNATTENDED_BRAKING_SECONDS = 10
RELEASE = "support them and press !, which switches their motors off."


class Shutdown:
    """`powered` are the drivers that have motors: the robot's, and perhaps a leader's."""

    def __init__(self, robot: RigRobot, powered: Sequence[Any], person: Person, signals: Signals) -> None:
        self._robot, self._powered, self._person, self._signals = robot, powered, person, signals
        self._released = False

    @contextmanager
    def afterwards(self) -> Iterator[None]:
        fault = ""
        try:
            yield
        except OperatorQuit:
            raise
        except BaseException as error:
            fault = str(error) or type(error).__name__
            raise
        finally:
            self.halt(fault)
            self._park(fault)

    def halt(self, fault: str) -> None:
        """Brake until the driver takes the command. Only `!`, or having nobody to ask, gives up."""
        tries = 0
        while not self._released:
            with suppress(DeviceFault):
                self._robot.stop()
                return
            if tries == 1:  # only a velocity fails twice
                self._person.hold(
                    f"{fault}\nTHE ROBOT MAY STILL BE MOVING. Use the emergency stop. Press ! to give up."
                )
            tries += 1
            patience = UNATTENDED_BRAKING_SECONDS * self._robot.spec.layout.fps
            self._released = bool(self._answer(["release"])) or (self._signals.unattended and tries > patience)

    def ask(self, question: str, choices: Sequence[Action]) -> Action | None:
        """Hold until the operator picks one of `choices`. None if nobody is there."""
        self._person.hold(question.strip())
        while not self._signals.unattended:
            if answer := self._answer(choices):
                return answer
            self._robot.clock.tick()
        return None

    def _answer(self, choices: Sequence[Action]) -> Action | None:
        with suppress(DeviceFault):
            return self._person.answer(choices)
        return None

    def _park(self, fault: str) -> None:
        robot = self._robot
        while not self._released and not robot.parked:
            if has_given_up(robot.driver):
                self.ask(f"{fault}\nTHE ARMS ARE GOING LIMP: their driver has stopped. Now {RELEASE}", ["release"])
                return
            answer = self.ask(f"{fault}\nPress space to park the arms. Or {RELEASE}", ["go", "release"])
            if answer == "release":
                return
            if not answer and leave_holding(*self._powered):
                console.print("Nobody is there to watch them park, so the arms are left holding, with their motors on.")
                return
            try:  # with nobody there, to park is the lesser evil: these arms would fall
                if robot.park(self._person.parking(), blind=a_camera_is_down(robot.driver)):
                    console.print("The arms are parked.")
                    return
                fault = "Parking was stopped."
            except UserError as error:
                self.halt(fault := str(error))
            if not answer:
                console.print(f"The arms could not be parked. {fault}")
                return
