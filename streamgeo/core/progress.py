"""Progress bars, which show on standard error if that is a terminal, and go when they are done."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from threading import RLock
from typing import Any, TypeVar

Item = TypeVar("Item")

# The display of the bars that are showing. A bar within another, on any thread, is a row under it.
_displays: list[Any] = []
_lock = RLock()


@contextmanager
def progress_bar(task: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Show a bar, and yield a function that takes `advance=`, `completed=` or `description=`."""
    # While a bar shows, standard error is a stand-in that does not call itself a terminal.
    if not _displays and (sys.stderr is None or not sys.stderr.isatty()):
        yield lambda **_: None
        return
    with _lock:
        if not _displays:
            _displays.append(_start_display())
        display = _displays[0]
        row = display.add_task(task, total=total)
    try:
        yield partial(display.update, row)
    finally:
        with _lock:
            display.remove_task(row)
            if not display.task_ids:
                _displays.pop().stop()


def _start_display() -> Any:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        # What the program prints meanwhile goes above the bar, unless it is meant for a pipe.
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    )
    display.start()
    return display


def shown(items: Iterable[Item], task: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, counting them on a bar up to their length, or else to `total`."""
    with progress_bar(task, len(items) if isinstance(items, Sized) else total) as update:
        for item in items:
            yield item
            update(advance=1)
