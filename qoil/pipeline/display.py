"""What the terminal shows."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

SECONDS_BETWEEN_LOG_LINES = 15


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """A bar with the time left. Yields a function that takes the count so far and a status."""
    columns = (
        TextColumn(f"{title:<9}"),
        BarColumn(20),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=console, refresh_per_second=2, speed_estimate_period=120) as bar:
        task = bar.add_task("", total=total, completed=min(done, total))
        last_line = time.monotonic()

        def update(count: int, status: str) -> None:
            nonlocal last_line
            bar.update(task, completed=min(count, total), description=status)
            # A log file cannot redraw a bar, so it gets a line now and then.
            if not console.is_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LOG_LINES:
                console.print(bar.get_renderable())
                last_line = time.monotonic()

        yield update


def show_table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(*columns)
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)
