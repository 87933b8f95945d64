"""The console's live connection. One tab holds control, and keeps it through a reload."""

import asyncio
from base64 import b64encode
from contextlib import AbstractContextManager, suppress

import cv2
from aiohttp import WSMsgType, web
from pydantic import ValidationError

from qoil.common.errors import UserError
from qoil.common.layout import Image
from qoil.pipeline.console.page import Message, Page
from qoil.pipeline.console.site import serve_site

UPDATES_PER_SECOND = 15
SECONDS_BETWEEN_PICTURES = 2
FRAME_HEIGHT = 360


def serve(page: Page, port: int = 0) -> AbstractContextManager[str]:
    """Yields the address to open."""
    return serve_site("console.html", [web.get("/live", _Live(page).connect)], port)


class _Live:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._owner: str | None = None  # the tab that holds control, whether or not it is connected
        self._controller: web.WebSocketResponse | None = None  # its connection

    async def connect(self, request: web.Request) -> web.WebSocketResponse:
        browser, tab = (
            web.WebSocketResponse(max_msg_size=2048, heartbeat=5, compress=False),
            request.query.get("tab", ""),
        )
        await browser.prepare(request)
        if self._owner in (None, tab):
            self._hand_over(tab, browser)
        senders = [asyncio.create_task(send(browser)) for send in (self._send_views, self._send_pictures)]
        try:
            async for text in browser:
                with suppress(ValidationError):
                    message = Message.model_validate_json(text.data if text.type == WSMsgType.TEXT else "")
                    if message.claim and self._controller is None:
                        self._hand_over(tab, browser)
                    if browser is self._controller:
                        self._page.receive(message)
        finally:
            if browser is self._controller:
                self._hand_over(tab, None)
            for sender in senders:
                sender.cancel()
        return browser

    def _hand_over(self, tab: str, browser: web.WebSocketResponse | None) -> None:
        if self._controller is not None:
            self._page.disconnected()
        self._owner, self._controller = tab, browser

    async def _send_views(self, browser: web.WebSocketResponse) -> None:
        """Always the newest, so a slow browser skips frames and queues none."""
        with suppress(ConnectionError):
            while True:
                frames = {name: _jpeg(image) for name, image in self._page.frames().items()}
                control = {"inControl": browser is self._controller, "vacant": self._controller is None}
                await browser.send_json(self._page.snapshot() | control | {"frames": frames})
                await asyncio.sleep(1 / UPDATES_PER_SECOND)

    async def _send_pictures(self, browser: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            while True:
                with suppress(UserError):  # nothing has been learned yet
                    pictures = await asyncio.to_thread(self._page.pictures)
                    drawn = [vars(each) | {"png": b64encode(each.png).decode()} for each in pictures]
                    if drawn:
                        await browser.send_json({"pictures": drawn})
                await asyncio.sleep(SECONDS_BETWEEN_PICTURES)


def _jpeg(image: Image) -> str:
    scale = FRAME_HEIGHT / len(image)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST) if scale < 1 else image
    return b64encode(
        cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data
    ).decode()
