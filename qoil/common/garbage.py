"""When Python collects its garbage. The libraries hold millions of objects, so a full collection is slow."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

RARELY, OFTEN = 100_000, 700  # new objects between collections. The second is Python's own


def collect_garbage_rarely() -> None:
    """This takes a quarter off the time to import them."""
    gc.set_threshold(RARELY)


@contextmanager
def short_collections() -> Iterator[None]:
    """Often, and only of new objects, so that none takes a tick of the control loop."""
    thresholds = gc.get_threshold()
    gc.set_threshold(OFTEN)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
