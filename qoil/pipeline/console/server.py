"""Serves the console. It can move a robot, so it binds to loopback, and wants its token and its own origin."""

import asyncio
import secrets
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
from aiohttp import WSMsgType, web
from pydantic import ValidationError

from qoil.errors import UserError
from qoil.layout import Image
from qoil.pipeline.console.page import Message, Page

UPDATES_PER_SECOND = 15
SECONDS_BETWEEN_PICTURES = 2
FRAME_HEIGHT = 360
_FILES = {"/": "console.html", "/console.css": "console.css", "/console.js": "console.js", "/input.js": "input.js"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextmanager
def serve(page: Page, port: int = 0) -> Iterator[str]:
    """Yields the address to open."""
    server, loop = _Server(page), asyncio.new_event_loop()
    runner = web.AppRunner(server.app, access_log=None, shutdown_timeout=0.2)
    threading.Thread(target=loop.run_forever, name="console", daemon=True).start()

    async def start() -> None:
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except (OSError, OverflowError) as error:
            raise UserError(f"The console cannot use port {port}: {error}. Set another --console-port.") from None

    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/?token={server.token}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


class _Server:
    def __init__(self, page: Page) -> None:
        self.token = secrets.token_urlsafe(16)
        self._page = page
        self._browsers: list[web.WebSocketResponse] = []  # the first holds control
        self.app = web.Application(middlewares=[self._guard])
        self.app.add_routes([web.get("/live", self._live), *(web.get(path, self._file) for path in _FILES)])

    @web.middleware
    async def _guard(self, request: web.Request, handler: Any) -> web.StreamResponse:
        own_origin = f"http://{request.host}"
        if (
            request.url.host not in ("127.0.0.1", "localhost")
            or request.headers.get("Origin", own_origin) != own_origin
        ):
            raise web.HTTPForbidden(text="The console answers only its own page.")
        given = request.query.get("token", "").encode()
        if request.path in ("/", "/live") and not secrets.compare_digest(given, self.token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that the command printed, with its token.")
        return await handler(request)

    async def _file(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(Path(__file__).with_name(_FILES[request.path]), headers=_HEADERS)

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        browser = web.WebSocketResponse(max_msg_size=2048, heartbeat=5, compress=False)
        await browser.prepare(request)
        self._browsers.append(browser)
        senders = [asyncio.create_task(send(browser)) for send in (self._send_views, self._send_pictures)]
        try:
            async for message in browser:
                if message.type == WSMsgType.TEXT and browser is self._browsers[0]:
                    with suppress(ValidationError):
                        self._page.receive(Message.model_validate_json(message.data))
        finally:
            if browser is self._browsers[0]:
                self._page.disconnected()
            self._browsers.remove(browser)
            for sender in senders:
                sender.cancel()
        return browser

    async def _send_views(self, browser: web.WebSocketResponse) -> None:
        """Always the newest, so a slow browser skips frames and queues none."""
        with suppress(ConnectionError):
            while True:
                observation = self._page.observation
                frames = {name: _jpeg(image) for name, image in observation.images.items()} if observation else {}
                view = self._page.snapshot() | {"frames": frames, "inControl": browser is self._browsers[0]}
                await browser.send_json(view)
                await asyncio.sleep(1 / UPDATES_PER_SECOND)

    async def _send_pictures(self, browser: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            while True:
                if draw := self._page.pictures:
                    with suppress(UserError):  # nothing has been learned yet
                        drawn = [
                            vars(each) | {"png": b64encode(each.png).decode()} for each in await asyncio.to_thread(draw)
                        ]
                        await browser.send_json({"pictures": drawn})
                await asyncio.sleep(SECONDS_BETWEEN_PICTURES)


def _jpeg(image: Image) -> str:
    scale = FRAME_HEIGHT / len(image)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST) if scale < 1 else image
    return b64encode(
        cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data
    ).decode()
