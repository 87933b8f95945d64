"""`serve`: the VLA and the learner, for a robot's PC that names this machine as its `server`."""

from contextlib import closing

from aiohttp import web

from qoil.common.errors import UserError
from qoil.pipeline.commands.collect import restore_demos
from qoil.pipeline.display import console
from qoil.pipeline.remote.host import Host
from qoil.pipeline.remote.messages import token
from qoil.pipeline.remote.server import application
from qoil.pipeline.run.folder import RunFolder


def serve(run: RunFolder, host: str, port: int) -> None:
    secret = token()
    if not 0 < port < 65536:
        raise UserError(f"--port is {port}, and must be from 1 to 65535.")
    restore_demos(run)
    with closing(Host(run)) as work, run.writing():

        def announce(_: str) -> None:
            console.print(f"Serving {run.root} on {host}:{port}. Ctrl-C stops it.")

        web.run_app(
            application(work, secret), host=host, port=port, print=announce, access_log=None, shutdown_timeout=1
        )
