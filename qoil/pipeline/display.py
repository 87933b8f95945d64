"""What the terminal shows, and what the program is doing."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, RenderableColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

SECONDS_BETWEEN_LOG_LINES = 15


@dataclass
class Activity:
    title: str
    done: int = 0
    total: int | None = None
    detail: str = ""  # the loop's word on the episode under way

    def __rich__(self) -> Text:
        return Text(self.detail)


activities: list[Activity] = []  # those under way, the innermost last. The console shows them


@contextmanager
def doing(title: str, total: int | None = None, done: int = 0) -> Iterator[Activity]:
    activities.append(activity := Activity(title, done, total))
    try:
        yield activity
    finally:
        activities[:] = [each for each in activities if each is not activity]


@contextmanager
def waiting_for(title: str) -> Iterator[None]:
    """A wait of unknown length."""
    if console.is_terminal:
        console.print(f"{title}...")
    with doing(title):
        yield


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """A bar with the time left. Yields a function that takes the count so far and a status."""
    columns = (
        TextColumn(f"{title:<9}"),
        BarColumn(20),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.description}", markup=False, table_column=Column()),  # it wraps, so that no count is cut
    )
    with (
        doing(title, total, done) as activity,
        Progress(
            *columns, RenderableColumn(activity), console=console, refresh_per_second=2, speed_estimate_period=120
        ) as bar,
    ):
        task = bar.add_task("", total=total, completed=min(done, total))
        last_line = time.monotonic()

        def update(count: int, status: str) -> None:
            nonlocal last_line
            activity.done = min(count, total)
            bar.update(task, completed=activity.done, description=status)
            # A log file cannot redraw a bar, so it gets a line now and then.
            if not console.is_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LOG_LINES:
                console.print(bar.get_renderable())
                last_line = time.monotonic()

        yield update


def counted[Item](title: str, items: Sequence[Item], unit: str) -> Iterator[Item]:
    """The items, with a bar that advances as each is finished."""
    with progress(title, len(items)) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, unit)


def show_table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(*columns)
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)
