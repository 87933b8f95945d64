"""The console in a real browser, on the maze."""

import asyncio
import json
import queue
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import numpy as np
import pytest
from playwright.sync_api import expect

from qoil.common.errors import DeviceFault
from qoil.pipeline.console.library import Library
from qoil.pipeline.console.page import Message, Page
from qoil.pipeline.console.review import serve_review
from qoil.pipeline.console.server import serve
from qoil.pipeline.console.session import with_console
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.control.policy import Idle
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.operator.phases import Event, Phase, Status
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.sim.rehearsal.robot import RehearsalRobot
from qoil.pipeline.station import open_station
from tests.helpers import PHONE, fits, qoil, smoke_folder

INSTRUCTION = "<img src=x onerror=alert(1)> & go"
expect.set_options(timeout=30_000)


@pytest.fixture
def session(tmp_path):
    """A running `online maze --console`, and its address."""
    command = [sys.executable, "-m", "qoil", "online", "maze", "--console", f"--out={tmp_path / 'run'}"]
    settings = [f"--instruction={INSTRUCTION}", "--robot.max_steps=5000", "--online.updates_per_step=0.1"]
    with subprocess.Popen(
        [*command, *settings], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process, re.search(r"http\S+", process.stdout.readline())[0]
        process.send_signal(signal.SIGTERM)


def banner(tab, text):
    expect(tab.locator("#who")).to_have_text(text)


def press(tab, key, text):
    tab.keyboard.press(key)
    banner(tab, text)


def test_a_person_plays_the_maze_from_the_browser(session, browser, tmp_path):
    process, address = session
    store, tab = EpisodeStore(tmp_path / "run" / "episodes"), browser.new_page(viewport=PHONE)
    tab.add_init_script(
        "window.WebSocket = class extends WebSocket { constructor(to) { super(to); window.link = this; } }"
    )
    tab.goto(address)
    banner(tab, "READY")
    expect(tab.locator("#instruction")).to_have_text(INSTRUCTION)
    expect(tab.locator("#intro")).to_be_visible()
    place = tab.get_by_alt_text("maze").bounding_box()
    tab.keyboard.down("ArrowRight")  # held across the start, it takes over
    press(tab, "Space", "YOU ARE IN CONTROL")
    expect(tab.locator("#time")).to_contain_text("s left")
    assert tab.get_by_alt_text("maze").bounding_box() == place and fits(tab)
    press(tab, "h", "POLICY IN CONTROL")
    tab.keyboard.up("ArrowRight")
    for slip in ("s", "Shift+S", "1", "d", "f"):
        tab.keyboard.press(slip)
    press(tab, "Shift+F", "READY")
    expect(tab.locator("#last")).to_have_text("Episode 0 failed.")
    expect(tab.locator("#work")).to_contain_text("of 8,000 steps")
    (episode,) = store
    flagged, steered = episode.takeover.all(-1), (episode.action == [0, -1]).all(-1)
    assert flagged.any() and not flagged[0] and not flagged[-1]
    np.testing.assert_array_equal(flagged, steered)
    np.testing.assert_array_equal(episode.action[~flagged], episode.proposal[~flagged].clip(-1, 1))
    expect(tab.get_by_alt_text("Optimistic critic")).to_be_visible()
    press(tab, "u", "HOW DID IT END?")
    press(tab, "d", "READY")

    # A click behind a wall hands back at the wall.
    press(tab, "Space", "POLICY IN CONTROL")
    tab.get_by_alt_text("maze").click(position={"x": 2, "y": place["height"] - 2})
    banner(tab, "YOU ARE IN CONTROL")
    banner(tab, "POLICY IN CONTROL")

    # A second tab only watches, even while the first reloads or is cut off. Each of those pauses, and says why.
    other = browser.new_page()
    other.goto(address)
    expect(other.locator("#note")).to_contain_text("View only")
    other.keyboard.press("q")
    for interrupt, reason in [
        (lambda: tab.evaluate("dispatchEvent(new Event('blur'))"), "lost the focus"),
        (tab.reload, "closed or cut off"),
        (lambda: tab.evaluate("link.close()"), "closed or cut off"),
    ]:
        press(tab, "t", "YOU ARE IN CONTROL")
        banner(other, "OPERATOR IN CONTROL")
        interrupt()
        banner(tab, "PAUSED")
        expect(tab.locator("#note")).to_contain_text(reason)
    tab.close()

    other.get_by_role("button", name="Take control").click()
    other.get_by_role("button", name="HIL").click()
    expect(other.get_by_role("button", name="HIL", pressed=True)).to_be_visible()
    other.get_by_role("button", name="Save and quit").click()
    banner(other, "SAVED")
    assert process.wait(60) == 0
    assert load_recipe(str(tmp_path / "run-hil" / "recipe.yaml")).online.method == "hil"
    assert [each.outcome for each in store] == ["discarded", "interrupted"]


GAMEPAD = """
window.pad = { axes: [0, 0, 0, 0], buttons: Array.from({ length: 6 }, () => ({ pressed: false })) };
navigator.getGamepads = () => [null, pad];
"""


def test_two_arms_a_gamepad_a_touch_and_a_fault_on_the_rehearsal_rig(browser, tmp_path, monkeypatch):
    person = "--operator={type: person, device: {type: keyboard}, stand_in: null}"
    run, broken = RunFolder(load_recipe("rehearsal", [person, "--robot.homing_speed=1", f"--out={tmp_path}"])), []
    send, addresses, spec = RehearsalRobot.send_action, queue.Queue(), robot_spec(run.recipe)
    monkeypatch.setattr(RehearsalRobot, "send_action", lambda *sent: 1 / 0 if broken else send(*sent))
    monkeypatch.setattr(signal, "signal", lambda *handler: None)  # it runs on another thread
    monkeypatch.setattr("builtins.print", lambda line, **options: addresses.put(line.split()[-1]))

    def command(run, subscribers):
        with open_station(run.recipe, spec, subscribers) as station:
            record_episode(station, Idle(spec.limits), "assist", 1, EpisodeStore(run.episodes))

    def tap(button, text):
        tab.evaluate(f"pad.buttons[{button}].pressed = true")
        banner(tab, text)
        tab.evaluate(f"pad.buttons[{button}].pressed = false")

    with ThreadPoolExecutor() as apart:
        running = apart.submit(with_console, command, run, 0)
        tab = browser.new_page(viewport=PHONE, has_touch=True)
        tab.add_init_script(GAMEPAD)
        tab.goto(addresses.get(timeout=60))
        try:
            banner(tab, "HOLDING")
            press(tab, "Space", "RESET THE SCENE")
            tap(0, "POLICY IN CONTROL")
            press(tab, "l", "YOU ARE IN CONTROL: left")
            tab.evaluate("pad.axes[1] = -1")
            tab.wait_for_timeout(500)
            tab.evaluate("pad.axes[1] = 0")
            press(tab, "r", "YOU ARE IN CONTROL")
            tab.get_by_role("button", name="up", exact=True).dispatch_event("pointerdown")
            tab.wait_for_timeout(500)
            assert fits(tab)
            broken.append(True)
            banner(tab, "HOLDING")
            expect(tab.locator("#note")).to_contain_text("Cannot command the robot")
            expect(tab.get_by_role("button", name="Motors off")).to_be_enabled()
            broken.clear()
            press(tab, "Space", "STOPPED BY AN ERROR")
        finally:
            broken.append(True)
            for key in "q" + "!" * 20 * (not running.done()):  # so that a failing test ends
                tab.keyboard.press(key)
                tab.wait_for_timeout(100)
    assert isinstance(running.exception(), DeviceFault)
    (episode,) = EpisodeStore(run.episodes)
    left_alone, both = episode.takeover[:, 0] & ~episode.takeover[:, 8], episode.takeover.all(1)
    moved = [np.ptp(episode.action[steps].reshape(-1, 2, 8), axis=0).max(1) > 0.5 for steps in (left_alone, both)]
    assert np.array(moved).tolist() == [[True, False], [True, True]]


def test_review_lists_filters_plays_and_mends(run_copy, browser):
    with serve_review(Library(smoke_folder(run_copy)), ()) as address:
        tab = browser.new_page(viewport=PHONE)
        tab.goto(address)
        expect(tab.locator("#episodes button").first).to_contain_text("demos 0")
        assert tab.locator("#group option").count() == 1 + 2 + 3
        tab.select_option("#group", "online")
        tab.select_option("#outcome", "timeout")
        tab.locator("#episodes button", has_text="taken over").first.click()
        tab.wait_for_function("() => document.querySelector('video').videoWidth > 0")
        expect(tab.locator("#timeline rect").first).to_be_attached()
        index = int(re.search(r"online (\d+)", tab.inner_text("#title"))[1])
        steps = len(EpisodeStore(run_copy / "episodes").read(index))
        points = [tab.locator(f"#timeline .{name}").get_attribute("points").split() for name in ("success", "share")]
        assert [*map(len, points)] == [steps + 1, steps] and fits(tab)
        tab.get_by_role("button", name="It succeeded").click()
        expect(tab.locator("#title")).to_contain_text("success (mended)")
        assert (
            tab.request.post(
                address.replace("/?token=", "/verdict?group=online&index=0&outcome=failure&token=x")
            ).status
            == 403
        )
    assert EpisodeStore(run_copy / "episodes").corrected == {index: "success"}
    assert not (run_copy / "results.json").exists()


@pytest.mark.parametrize(
    ("token", "headers", "allowed"),
    [
        (None, {}, True),
        ("wrong", {}, False),
        ("", {}, False),
        (None, {"Origin": "http://elsewhere.example"}, False),
        (None, {"Origin": "http://127.0.0.1:1"}, False),
        (None, {"Host": "rebound.example", "Origin": "http://rebound.example"}, False),
    ],
)
def test_only_its_own_page_with_the_token_gets_in(token, headers, allowed, tmp_path):
    async def knock(address):
        root, own = address.split("/?token=")
        query = {"token": own if token is None else token}
        async with aiohttp.ClientSession(headers=headers) as client:
            status = (await client.get(root, params=query)).status
            try:
                async with client.ws_connect(f"{root}/live", params=query) as live:
                    return status, (await live.receive_json())["inControl"]
            except aiohttp.WSServerHandshakeError:
                return status, False

    with (
        serve(Page(smoke_folder(tmp_path))) as address,
        ThreadPoolExecutor() as apart,
    ):  # the browser fixture runs a loop of its own
        assert address.startswith("http://127.0.0.1:")
        assert apart.submit(asyncio.run, knock(address)).result() == ((200, True) if allowed else (403, False))


def test_a_page_that_falls_silent_under_takeover_pauses_and_stops_pushing(monkeypatch, tmp_path):
    page = Page(smoke_folder(tmp_path))
    page.subscribers[0].show(Status(Phase.OPERATOR))
    page.receive(Message(twist=(1, 0, 0, 0, 0, 0)))
    monkeypatch.setattr("qoil.pipeline.console.page.SILENCE_SECONDS", -1)
    assert (
        page.events() == [Event("pause", reason="It paused because the page fell silent.")]
        and not page.push().twist.any()
    )


def test_a_key_steers_a_simulated_arm_on_the_next_tick(tmp_path):
    run = smoke_folder(tmp_path, "--operator={type: person, device: {type: keyboard}}")
    recipe, page = run.recipe, Page(run)
    with open_station(recipe, robot_spec(recipe), page.subscribers) as station:
        station.operator.begin(1, "assist")
        station.robot.reset(1)
        page.receive(Message(action="go"))
        assert not station.operator.decide(station.robot.observe()).takeover.any()
        page.receive(Message(action="take_over", twist=(0, 0, -1, 0, 0, 0), grip="close"))
        decision = station.operator.decide(seen := station.robot.observe())
        assert seen.view.shape == (320, 320, 3) and seen.view.std() > 10 and station.robot.spec.max_steps == 400
    assert decision.takeover.all() and decision.action.tolist() == [0, 0, -1, 1]


def test_the_maze_is_learned_from_scratch(tmp_path):
    assert qoil("run", "maze", "--online.steps=2000", "--evaluate.trials=10", out=tmp_path) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert "base" not in results and results["residual"]["successes"] >= 5
    assert "One critic, same episodes" in (tmp_path / "report.html").read_text()
