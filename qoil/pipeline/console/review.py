"""The review page's routes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from aiohttp import web

from qoil.common.errors import UserError
from qoil.pipeline.console.library import Library, fps_of
from qoil.pipeline.console.site import serve_site
from qoil.pipeline.report.video import episode_video

VERDICTS = ("success", "failure", "discarded")


def serve_review(library: Library, stages: tuple[str, ...], port: int = 0) -> AbstractContextManager[str]:
    """Yields the address to open."""
    appraiser = ThreadPoolExecutor(1, "appraiser")  # it has the one model

    async def about(request: web.Request, work: Any, thread: ThreadPoolExecutor | None = None) -> Any:
        try:
            episode = request.query["group"], int(request.query["index"])
            return await asyncio.get_running_loop().run_in_executor(thread, work, *episode)
        except (LookupError, ValueError, UserError) as error:
            raise web.HTTPNotFound(text=f"That episode cannot be opened: {error}") from None

    def film(group: str, index: int) -> bytes:
        episode = library.episode(group, index)
        return episode_video(episode, fps_of(episode)) if episode.frames else b""

    async def episodes(request: web.Request) -> web.Response:
        return web.json_response({"stages": stages, "episodes": await asyncio.to_thread(library.listing)})

    async def timeline(request: web.Request) -> web.Response:
        return web.json_response(await about(request, library.timeline, appraiser))

    async def video(request: web.Request) -> web.Response:
        return web.Response(body=await about(request, film), content_type="video/mp4")

    async def verdict(request: web.Request) -> web.Response:
        outcome: Any = request.query.get("outcome")
        if outcome not in VERDICTS:
            raise web.HTTPBadRequest(text=f"A verdict is one of {VERDICTS}.")
        await about(request, lambda group, index: library.mend(group, index, outcome))
        return web.Response()

    routes = [web.get("/episodes", episodes), web.get("/timeline", timeline), web.get("/video", video)]
    return serve_site("review.html", [*routes, web.post("/verdict", verdict)], port)
