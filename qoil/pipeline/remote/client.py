"""The robot's PC's end of the link. It keeps the episodes, so a lost link loses nothing."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2 as httpx

from qoil.common.errors import UserError
from qoil.common.storage import atomic
from qoil.pipeline.control.planner import InlinePlanner, NoPlan, Plan, ThreadedPlanner
from qoil.pipeline.display import console, waiting_for
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import Observation, RobotSpec
from qoil.pipeline.remote import messages
from qoil.pipeline.remote.messages import Manifest, Progress, Session, Task
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.run.history import DEMOS_ONLY, LEARNER, checkpoint_folder, supersede
from qoil.pipeline.training import detector
from qoil.pipeline.training.workers import Workers
from qoil.residual.files import FILES

SYNC_SECONDS = 0.1
SILENCE_SECONDS = 1.0  # with no answer for this long, the link counts as lost


class LinkLost(NoPlan):
    pass


class Link:
    def __init__(self, address: str) -> None:
        self.address, headers = address, {"Authorization": f"Bearer {messages.token()}"}
        url = f"http://{address}/{messages.VERSION}"
        self._http = httpx.Client(base_url=url, headers=headers, timeout=messages.TIMEOUT, trust_env=False)

    def request(self, method: str, path: str, content: Any = None) -> bytes:
        try:
            response = self._http.request(method, path, content=content)
        except httpx.TransportError as error:
            raise LinkLost(type(error).__name__) from None
        if response.status_code in (408, 503):
            raise LinkLost("it is not ready")
        if response.status_code == 404:
            raise UserError(f"server: {self.address} is not `qoil-pipeline serve` of this release.")
        if not response.is_success:
            raise UserError(f"The server at {self.address} refuses: {response.text}")
        return response.content

    def task(self) -> Task:
        for _ in range(5):
            with suppress(LinkLost):
                return Task.model_validate_json(self.request("GET", "task"))
            time.sleep(SYNC_SECONDS)
        raise UserError(f"server: nothing answers at {self.address}. Run `finetune` and then `serve` on that machine.")

    def close(self) -> None:
        self._http.close()


class Client:
    """Makes plans, and is the run's `Training`. A thread sends the episodes and fetches the weights."""

    def __init__(self, run: RunFolder, spec: RobotSpec, link: Link, learn: bool) -> None:
        self._run, self._link, self._episodes, self._base = run, link, EpisodeStore(run.episodes), link.task().base
        online = run.recipe.online.model_copy(update={"detector": run.recipe.detector})
        self._files = FILES if online.detector == "off" else (detector.FILE, *FILES)
        self._session = Session(spec=spec, residual=run.recipe.residual, online=online, learn=learn, episodes={})
        self._lock_step = not run.recipe.on_the_clock
        self._manifest: Manifest = {}
        self._settled: Manifest | None = None  # the episodes that the weights here have learned from
        self._weights, self._heard_at = "", 0.0
        self._failure: Exception | None = None
        self._closed = threading.Event()
        self._note_episodes()
        self._thread = threading.Thread(target=self._keep_in_sync, name="link", daemon=True)
        self._thread.start()

    def identity(self) -> str:
        return self._base

    def plan(self, observation: Observation, seed: int) -> Plan:
        """On the clock, a lost link is no plan. In lock-step it is waited for."""
        while True:
            try:
                answer = self._link.request("POST", "plan", messages.pack_observation(observation, seed))
                return messages.unpack_plan(answer)
            except LinkLost:
                if not self._lock_step:
                    raise
                self.watchdog()
                time.sleep(SYNC_SECONDS)

    def watchdog(self) -> str | None:
        if self._failure:
            raise self._failure
        lost = time.monotonic() - self._heard_at > SILENCE_SECONDS
        return f"The link to {self._link.address} is lost. Once it is back, press space to go on." if lost else None

    def learn(self) -> None:
        self._note_episodes()
        if self._lock_step:
            self.finish()

    def finish(self) -> None:
        started, told = time.monotonic(), False
        while self._settled != self._manifest:
            self.watchdog()
            if not told and time.monotonic() - started > 5:
                told = True
                console.print(f"Waiting for {self._link.address}. Every episode is safe here, so Ctrl-C loses nothing.")
            time.sleep(0.01)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(SILENCE_SECONDS)

    def _note_episodes(self) -> None:
        new = set(self._episodes.indices()) - self._manifest.keys()
        read = {index: self._episodes.read(index, frames=False) for index in new}
        known = self._manifest | {index: (each.identity, each.outcome) for index, each in read.items()}
        corrected = self._episodes.corrected
        self._manifest = {index: (own, corrected.get(index, verdict)) for index, (own, verdict) in known.items()}

    def _keep_in_sync(self) -> None:
        """A long upload must not look like a lost link, so transfers have a thread of their own."""
        with ThreadPoolExecutor(1, "transfers") as transfers:
            transfer = None
            while not self._closed.is_set():
                try:
                    if transfer and transfer.done():
                        finished, transfer = transfer, None
                        finished.result()
                    manifest = self._manifest
                    message = self._session.model_copy(update={"episodes": manifest}).model_dump_json()
                    progress = Progress.model_validate_json(self._link.request("POST", "sync", message))
                    self._heard_at = time.monotonic() if progress.ready else self._heard_at
                    transfer = transfer or transfers.submit(self._transfer, progress, manifest)
                except LinkLost:
                    pass
                except Exception as error:
                    self._failure = error
                    return
                self._closed.wait(SYNC_SECONDS)

    def _transfer(self, progress: Progress, manifest: Manifest) -> None:
        for index in progress.missing:
            self._link.request("PUT", f"episodes/{index}", self._episodes.path(index).read_bytes())
        if self._session.learn and progress.ready and progress.weights != self._weights:
            self._fetch("residual", self._run.residual)
            if not self._weights:
                self._fetch("demos_only", checkpoint_folder(self._run, DEMOS_ONLY))
            self._weights = progress.weights
        if progress.idle:
            self._settled = manifest

    def _fetch(self, name: str, folder: Path) -> None:
        files = {file: self._link.request("GET", f"weights/{name}/{file}") for file in self._files}
        if (folder / LEARNER).exists():  # it was learned here, before there was a server
            supersede(self._run, [folder])
            (folder / LEARNER).unlink(missing_ok=True)
        for file, content in files.items():
            if not (folder / file).exists() or (folder / file).read_bytes() != content:
                self._run.forget_results()
                with atomic(folder / file) as draft:
                    draft.write_bytes(content)


@contextmanager
def remote_workers(run: RunFolder, spec: RobotSpec, learn: bool) -> Iterator[Workers]:
    recipe = run.recipe
    assert recipe.server
    with closing(Link(recipe.server)) as link, closing(Client(run, spec, link, learn)) as client:
        with waiting_for("Waiting for the server"):
            client.finish()
        planner = ThreadedPlanner(client) if recipe.on_the_clock else InlinePlanner(client, recipe.plan_delay)
        yield Workers(planner, client if learn else None, client.watchdog if recipe.on_the_clock else lambda: None)
