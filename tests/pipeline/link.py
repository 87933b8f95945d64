"""A server on a thread, and a proxy on loopback that is slow and cuts the link."""

import asyncio
import threading
from contextlib import closing, contextmanager, suppress

from aiohttp import web

from qoil.pipeline.remote.host import Host
from qoil.pipeline.remote.server import application

TOKEN = "a-secret-for-the-tests"


@contextmanager
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    loop.call_soon_threadsafe(loop.stop)


@contextmanager
def serving(run):
    """Yields the port."""
    with closing(Host(run)) as host, _loop() as wait:
        runner = web.AppRunner(application(host, TOKEN), shutdown_timeout=0.1)
        wait(runner.setup())
        wait(web.TCPSite(runner, "127.0.0.1", 0).start())
        try:
            yield runner.addresses[0][1]
        finally:
            wait(runner.cleanup())


class Proxy:
    """It passes nothing while `down`. It also cuts a connection after every `cut_every` pieces of data."""

    def __init__(self, port, delay=0.0, cut_every=None):
        self.port, self.delay, self.cut_every = port, delay, cut_every
        self.down, self.pieces, self.cuts = False, 0, 0

    @contextmanager
    def running(self):
        """Yields its address."""
        with _loop() as wait:
            server = wait(asyncio.start_server(self._connect, "127.0.0.1", 0))
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            server.get_loop().call_soon_threadsafe(server.close)

    async def _connect(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))

    async def _pass(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                self.pieces += 1
                if self.down or (self.cut_every and self.pieces % self.cut_every == 0):
                    self.cuts += 1
                    break
                await asyncio.sleep(self.delay / 2)
                writer.write(data)
        writer.transport.abort()
