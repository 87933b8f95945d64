"""`review`: watch a run's episodes in a browser, and mend their verdicts. It may run beside another command."""

import signal
from contextlib import suppress

from qoil.common.errors import UserError
from qoil.pipeline.console.library import Library
from qoil.pipeline.console.review import serve_review
from qoil.pipeline.run.folder import RunFolder


def review(run: RunFolder, port: int) -> None:
    library = Library(run)
    if not library.stores() and not run.recipe.demos.path:
        raise UserError(f"There are no episodes in {run.root} yet.")
    with serve_review(library, getattr(run.recipe.robot, "stages", ()), port) as address, suppress(KeyboardInterrupt):
        print(f"Review: {address}\nCtrl-C ends it. The next command learns from any verdict that you mend.", flush=True)
        signal.pause()
