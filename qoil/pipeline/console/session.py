"""Runs a command with the console open."""

import time
from collections.abc import Callable

from qoil.common.errors import OperatorQuit
from qoil.pipeline.console.page import Page
from qoil.pipeline.console.server import UPDATES_PER_SECOND, serve
from qoil.pipeline.display import console
from qoil.pipeline.interfaces import Subscribers
from qoil.pipeline.run.folder import RunFolder

type Command = Callable[[RunFolder, Subscribers], None]


def with_console(command: Command, run: RunFolder, port: int) -> None:
    page = Page(run)
    with serve(page, port) as address:
        print(f"Console: {address}", flush=True)
        try:
            _run(command, run, page)
            page.ending = "FINISHED", f"Everything is in {run.root}."
        except (OperatorQuit, KeyboardInterrupt):
            page.ending = "SAVED", "Run the same command again to go on."
            raise
        except Exception as error:
            page.ending = "STOPPED BY AN ERROR", str(error)
            raise
        finally:
            time.sleep(3 / UPDATES_PER_SECOND)  # for the page to hear of it


def _run(command: Command, run: RunFolder, page: Page) -> None:
    """Picking another method on the page starts the command again, in a run folder of that method's own."""
    current = run
    while True:
        try:
            return command(current, page.subscribers)
        except OperatorQuit:
            if not page.chosen_method:
                raise
            current = run.with_method(page.chosen_method)
            current.refuse_changes()
            page.follow(current)
            console.print(f"Now training {current.recipe.online.method} in {current.root}.")
