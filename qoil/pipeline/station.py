"""Builds the robot, operator and clock that a recipe asks for. The simulator and the rig meet only here."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from qoil.common.errors import UserError
from qoil.pipeline.control.clock import StepClock, WallClock
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import RobotSpec, Station, Subscribers, Watchdog
from qoil.pipeline.operator.person import Aids, Person
from qoil.pipeline.operator.phases import Panel
from qoil.pipeline.operator.realtime import Signals, low_latency
from qoil.pipeline.operator.state import RunState
from qoil.pipeline.operator.steering import Pushes, RemoteControl, Steering
from qoil.pipeline.operator.terminal import Terminal
from qoil.pipeline.recipe.rig import KeyboardSettings, LeaderSettings, PersonSettings, RigSettings
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.recipe.sim import PamSettings
from qoil.pipeline.robots import rig_driver, simulator_type
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.pam import Pam
from qoil.pipeline.sim.simulator import Simulator
from qoil.pipeline.training.detector import Detector, agreement
from qoil.pipeline.training.trained_expert import open_expert

PERSONS_SECONDS = 20  # the shortest time limit for a person in simulation, who must first see that it has stalled


@contextmanager
def open_station(
    recipe: Recipe, spec: RobotSpec, subscribers: Subscribers = (), watchdog: Watchdog | None = None
) -> Iterator[Station]:
    """Without a `watchdog` there is no policy, as when demos are recorded."""
    run = RunFolder(recipe)
    remote = next((subscriber for subscriber in subscribers if isinstance(subscriber, RemoteControl)), None)
    state = next((subscriber for subscriber in subscribers if isinstance(subscriber, RunState)), None)
    if not state:
        subscribers = [*subscribers, state := run_state(run)]
    aids = Aids(watchdog or (lambda: None), mend=state.mender)
    if watchdog and recipe.detector == "judge":
        subscribers = [*subscribers, detector := Detector(run.residual, len(spec.stages))]
        aids = replace(aids, scorer=detector, scored_by="detector", on_mark=detector.go_on_from)
    with ExitStack() as stack:
        for subscriber in subscribers:
            subscriber.on_station_open(spec)
            stack.callback(subscriber.on_station_close)
        if simulator := simulator_type(recipe):
            robot = stack.enter_context(closing(simulator(recipe.robot, spec)))
            station = _simulation(robot, recipe, remote, state, aids, stack)
        else:
            assert isinstance(recipe.robot, RigSettings) and isinstance(recipe.operator, PersonSettings)
            station = _rig(recipe.robot, recipe.operator, spec, remote, state, aids, stack)
        setup = recipe.model_dump(mode="json", include={"robot", "operator"})
        setup |= {"identity": recipe.robot.identity, "layout": asdict(spec.layout), "max_steps": spec.max_steps}
        yield replace(station, subscribers=subscribers, setup=setup)


def run_state(run: RunFolder) -> RunState:
    base_trials = [] if run.recipe.scripted else run.latest_trials("base-")
    arms_move = isinstance(run.recipe.robot, RigSettings)
    return RunState(EpisodeStore(run.episodes), base_trials, partial(agreement, run.residual), arms_move)


def _simulation(
    robot: Simulator, recipe: Recipe, remote: RemoteControl | None, state: RunState, aids: Aids, stack: ExitStack
) -> Station:
    spec, task, operator = robot.spec, robot.task, recipe.operator
    if isinstance(operator, PamSettings):
        instruction = recipe.instruction or spec.instruction or ""
        expert = open_expert(operator.expert, spec.layout, instruction) if operator.expert else None
        return Station(robot, Pam(task, spec, operator, expert, aids.scorer), StepClock(spec.layout.fps))
    assert not isinstance(operator.device, LeaderSettings), "the recipe refuses this"
    robot.spec = replace(spec, max_steps=max(spec.max_steps, PERSONS_SECONDS * spec.layout.fps))
    robot.show_scene()
    device = Steering(_pushes(operator, spec, remote, stack), operator.device, spec, models={})
    stack.enter_context(low_latency())
    panels: list[Panel] = [stack.enter_context(closing(Signals())), *_panels(operator, remote, state, stack)]
    aids = aids if aids.scorer else replace(aids, scorer=task, scored_by="simulator")
    return Station(
        robot, Person(panels, device, spec.layout.arms(), len(spec.stages), aids), WallClock(spec.layout.fps)
    )


def _rig(
    settings: RigSettings,
    operator: PersonSettings,
    spec: RobotSpec,
    remote: RemoteControl | None,
    state: RunState,
    aids: Aids,
    stack: ExitStack,
) -> Station:
    from qoil.pipeline.rig.drivers import make_leader
    from qoil.pipeline.rig.leader import Leader
    from qoil.pipeline.rig.robot import RigRobot
    from qoil.pipeline.rig.spacemouse import Mouse, parser_for
    from qoil.pipeline.rig.startup import open_rig

    driver = rig_driver(settings)
    clock = StepClock(settings.fps) if settings.lock_step else WallClock(settings.fps)
    robot = RigRobot(settings, spec, driver, clock)
    stand_in = operator.stand_in and driver.stand_in(operator.stand_in, spec.max_steps)  # a simulated driver has one
    device: Leader | Steering
    if isinstance(operator.device, LeaderSettings):
        leader = stand_in.leader() if stand_in else make_leader(operator.device.driver)
        device = Leader(leader, spec, settings)
    else:
        scripted = stand_in.mice(parser_for("SpaceMouseCompact")) if stand_in else {}
        pushes = _pushes(operator, spec, remote, stack, {arm: Mouse([own]) for arm, own in scripted.items()})
        device = Steering(pushes, operator.device, spec, robot.models)
    panels: list[Panel] = (
        [state, stand_in, *filter(None, [remote])] if stand_in else _panels(operator, remote, state, stack)
    )
    if not settings.lock_step:
        stack.enter_context(low_latency())
    return stack.enter_context(open_rig(robot, device, panels, aids))


def _pushes(
    operator: PersonSettings,
    spec: RobotSpec,
    remote: RemoteControl | None,
    stack: ExitStack,
    mice: dict[str, Any] | None = None,
) -> Pushes:
    if isinstance(operator.device, KeyboardSettings):
        if not remote:
            raise UserError("The keyboard and the gamepad steer from the browser. Add --console.")
        return dict.fromkeys(spec.layout.arms(), remote.push)
    from qoil.pipeline.rig.spacemouse import mouse_pushes, open_mice

    mice = mice or open_mice(getattr(operator.device, "paths", {}), list(spec.layout.arms()))
    for mouse in mice.values():
        stack.callback(mouse.close)
    return mouse_pushes(mice)


def _panels(operator: PersonSettings, remote: RemoteControl | None, state: RunState, stack: ExitStack) -> list[Panel]:
    panels: list[Panel] = [state, remote] if remote else [state]  # the state first, since the others show it
    if sys.stdin.isatty() or not remote:
        panels.append(stack.enter_context(closing(Terminal(state))))
    if operator.pedals:
        from qoil.pipeline.rig.pedals import Pedals

        panels.append(stack.enter_context(closing(Pedals(operator.pedals))))
    return panels
