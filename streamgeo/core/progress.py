"""Progress bars, which show on standard error if that is a terminal, and go when they are done."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def progress_bar(task: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Show a bar, and yield a function that takes `advance=`, `completed=` or `description=`."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        # What the program prints meanwhile goes above the bar, unless it is meant for a pipe.
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
        disable=not console.is_terminal,
    )
    with bar:
        yield partial(bar.update, bar.add_task(task, total=total))


def shown(items: Iterable[Item], task: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, counting them on a bar up to their length, or else to `total`."""
    with progress_bar(task, len(items) if isinstance(items, Sized) else total) as update:
        for item in items:
            yield item
            update(advance=1)
