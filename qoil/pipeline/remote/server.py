"""The server's routes. Every request needs the token, and every body has a limit."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from safetensors import SafetensorError

from qoil.common.errors import UserError
from qoil.common.storage import atomic
from qoil.pipeline.episode.store import require_whole
from qoil.pipeline.remote import messages
from qoil.pipeline.remote.host import Host
from qoil.pipeline.run.history import DEMOS_ONLY, checkpoint_folder
from qoil.pipeline.training import detector
from qoil.residual.files import FILES

type Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def application(host: Host, token: str) -> web.Application:
    planner, uploading = ThreadPoolExecutor(1, "planner"), asyncio.Lock()
    folders = {"residual": host.run.residual, "demos_only": checkpoint_folder(host.run, DEMOS_ONLY)}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, f"Bearer {token}".encode()):
            raise web.HTTPUnauthorized(text=f"It has another {messages.TOKEN}.")
        try:
            return await handler(request)
        except (ConnectionError, TimeoutError):
            raise web.HTTPRequestTimeout from None
        except (UserError, OSError, KeyError, ValueError, SafetensorError) as error:
            raise web.HTTPUnprocessableEntity(text=str(error)[:2000]) from None

    async def task(request: web.Request) -> web.Response:
        return web.json_response(text=host.task.model_dump_json())

    async def sync(request: web.Request) -> web.Response:
        session = messages.Session.model_validate_json(await request.read())
        return web.json_response(text=(await asyncio.to_thread(host.sync, session)).model_dump_json())

    async def plan(request: web.Request) -> web.Response:
        observation, seed = messages.unpack_observation(await request.read(), host.task.layout)
        if not (made := await asyncio.get_running_loop().run_in_executor(planner, host.plan, observation, seed)):
            raise web.HTTPServiceUnavailable
        return web.Response(body=messages.pack_plan(made))

    async def put_episode(request: web.Request) -> web.Response:
        if (size := request.content_length) is None or size > messages.MAX_EPISODE_BYTES:
            raise web.HTTPRequestEntityTooLarge(messages.MAX_EPISODE_BYTES, size or 0)
        path = host.episodes.path(int(request.match_info["index"]))
        async with uploading:
            if not path.exists():  # the answer to an earlier upload may have been lost
                with atomic(path) as draft, draft.open("wb") as file:
                    async with asyncio.timeout(messages.TIMEOUT) as deadline:
                        async for part in request.content.iter_any():
                            deadline.reschedule(asyncio.get_running_loop().time() + messages.TIMEOUT)
                            file.write(part)
                    file.flush()
                    require_whole(draft)
        return web.Response()

    async def get_weights(request: web.Request) -> web.Response:
        path = folders[request.match_info["folder"]] / request.match_info["name"]
        return web.Response(body=await asyncio.to_thread(path.read_bytes))

    root = f"/{messages.VERSION}"
    app = web.Application(middlewares=[guard], client_max_size=messages.MAX_MESSAGE_BYTES)
    app.add_routes(
        [
            web.get(f"{root}/task", task),
            web.post(f"{root}/sync", sync),
            web.post(f"{root}/plan", plan),
            web.put(rf"{root}/episodes/{{index:\d{{1,6}}}}", put_episode),
            web.get(
                f"{root}/weights/{{folder}}/{{name:{'|'.join(map(re.escape, (*FILES, detector.FILE)))}}}", get_weights
            ),
        ]
    )
    return app
