"""The console in a real browser, on the maze."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import numpy as np
import pytest
from playwright.sync_api import expect

from qoil.pipeline.console.page import Message, Page
from qoil.pipeline.console.server import serve
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.phases import Event, Phase, Status
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.robots import robot_spec
from qoil.pipeline.station import open_station
from tests.helpers import qoil

INSTRUCTION = "<img src=x onerror=alert(1)> & go"
expect.set_options(timeout=60_000)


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


def test_a_person_plays_the_maze_from_the_browser(session, browser, tmp_path):
    process, address = session
    tab = browser.new_page()
    tab.goto(address)

    def press(key, banner):
        tab.keyboard.press(key)
        expect(tab.locator("#who")).to_have_text(banner)

    expect(tab.locator("#who")).to_have_text("RESET THE SCENE")
    expect(tab.locator("#instruction")).to_have_text(INSTRUCTION)
    press("Space", "POLICY IN CONTROL")
    tab.keyboard.down("ArrowRight")  # which takes over
    expect(tab.locator("#who")).to_have_text("YOU ARE IN CONTROL")
    tab.wait_for_timeout(300)
    press("h", "POLICY IN CONTROL")
    tab.keyboard.up("ArrowRight")
    press("s", "RESET THE SCENE")
    (episode,) = EpisodeStore(tmp_path / "run" / "episodes")
    flagged, steered = episode.takeover.all(-1), (episode.action == [0, -1]).all(-1)
    assert episode.succeeded and flagged.any() and not flagged[0] and not flagged[-1]
    np.testing.assert_array_equal(flagged, steered)
    np.testing.assert_array_equal(episode.action[~flagged], episode.proposal[~flagged].clip(-1, 1))
    expect(tab.get_by_alt_text("Optimistic critic")).to_be_visible()

    # A second browser only watches. When the first loses focus or closes under takeover, the robot is held.
    other = browser.new_page()
    other.goto(address)
    expect(other.locator("#note")).to_contain_text("View only")
    other.keyboard.press("q")
    press("Space", "POLICY IN CONTROL")
    press("t", "YOU ARE IN CONTROL")
    tab.evaluate("dispatchEvent(new Event('blur'))")
    expect(tab.locator("#who")).to_have_text("PAUSED")
    press("Space", "YOU ARE IN CONTROL")
    tab.close()
    expect(other.locator("#who")).to_have_text("PAUSED")

    other.get_by_role("button", name="HIL").click()
    expect(other.get_by_role("button", name="HIL", pressed=True)).to_be_visible()
    expect(other.locator("#who")).to_have_text("RESET THE SCENE")
    other.get_by_role("button", name="Save and quit").click()
    assert process.wait(60) == 0
    assert load_recipe(str(tmp_path / "run-hil" / "recipe.yaml")).online.method == "hil"
    assert [each.outcome for each in EpisodeStore(tmp_path / "run" / "episodes")] == ["success", "interrupted"]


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
def test_only_its_own_page_with_the_token_gets_in(token, headers, allowed):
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

    with serve(Page()) as address, ThreadPoolExecutor() as apart:  # the browser fixture runs a loop of its own
        assert address.startswith("http://127.0.0.1:")
        assert apart.submit(asyncio.run, knock(address)).result() == ((200, True) if allowed else (403, False))


def test_a_page_that_falls_silent_under_takeover_pauses_and_stops_pushing(monkeypatch):
    page = Page()
    page.show(Status(Phase.OPERATOR))
    page.receive(Message(twist=(1, 0, 0, 0, 0, 0)))
    monkeypatch.setattr("qoil.pipeline.console.page.SILENCE_SECONDS", -1)
    assert page.events() == [Event("pause")] and not page.push().twist.any()


def test_a_key_steers_a_simulated_arm_on_the_next_tick():
    recipe, page = load_recipe("smoke", ["--operator={type: person, device: {type: keyboard}}"]), Page()
    with open_station(recipe, robot_spec(recipe), page) as station:
        station.operator.begin(1, "assist")
        station.robot.reset(1)
        page.receive(Message(action="go"))
        assert not station.operator.decide(station.robot.observe()).takeover.any()
        page.receive(Message(action="take_over", twist=(0, 0, -1, 0, 0, 0), grip="close"))
        decision = station.operator.decide(station.robot.observe())
    assert decision.takeover.all() and decision.action.tolist() == [0, 0, -1, 1]


def test_the_maze_is_learned_from_scratch(tmp_path):
    assert qoil("run", "maze", "--online.steps=2000", "--evaluate.trials=10", out=tmp_path) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert "base" not in results and results["residual"]["successes"] >= 5
    assert "One critic, same episodes" in (tmp_path / "report.html").read_text()
