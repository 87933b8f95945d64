"""Serves a page to this machine alone. It wants its token and its own origin, since a page may move a robot."""

import asyncio
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aiohttp import web

from qoil.common.errors import UserError

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextmanager
def serve_site(page: str, routes: Iterable[web.RouteDef], port: int = 0) -> Iterator[str]:
    """Yields the address to open. `page` is a file in `static/`, whose scripts and styles need no token."""
    token = secrets.token_urlsafe(16)
    files = {f"/{path.name}": path for path in _STATIC.iterdir() if path.suffix != ".html"}

    @web.middleware
    async def guard(request: web.Request, handler: Any) -> web.StreamResponse:
        own_origin = f"http://{request.host}"
        on_loopback = request.url.host in ("127.0.0.1", "localhost")
        if not on_loopback or request.headers.get("Origin", own_origin) != own_origin:
            raise web.HTTPForbidden(text="This server answers only its own page.")
        given = request.query.get("token", "").encode()
        if request.path not in files and not secrets.compare_digest(given, token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that the command printed, with its token.")
        return await handler(request)

    async def file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(files.get(request.path, _STATIC / page), headers=_HEADERS)

    app, loop = web.Application(middlewares=[guard], client_max_size=2048), asyncio.new_event_loop()
    app.add_routes([*routes, *(web.get(path, file) for path in ("/", *files))])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    threading.Thread(target=loop.run_forever, name="site", daemon=True).start()

    async def start() -> None:
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except (OSError, OverflowError) as error:
            raise UserError(f"The page cannot use port {port}: {error}. Choose another.") from None

    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/?token={token}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
