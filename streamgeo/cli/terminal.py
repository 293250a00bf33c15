"""Printing. Names and labels come from files, so nothing printed can steer the terminal."""

import json
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import typer

from streamgeo.core.progress import progress_bar
from streamgeo.core.text import printable

Item = TypeVar("Item")


def say(*lines: object) -> None:
    """Print lines of results, with control characters escaped."""
    typer.echo("\n".join(map(printable, lines)))


def note(*lines: object) -> None:
    """Print what is not a result, on standard error."""
    typer.echo("\n".join(map(printable, lines)), err=True)


def say_json(value: Any) -> None:
    """Print one line of JSON."""
    typer.echo(json.dumps(value))


def report(facts: Mapping[str, Any], lines: Iterable[object], as_json: bool) -> None:
    """Print `facts` as JSON, or else `lines`."""
    say_json(facts) if as_json else say(*lines)


def aligned(rows: Iterable[Sequence[object]]) -> list[str]:
    """Format `rows` as lines with aligned columns."""
    table = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def progress(
    items: Iterable[Item], total: int | None = None, *, only_start: bool = False
) -> Generator[Item, None, None]:
    """Yield `items` under a progress bar; with `only_start`, only until the first."""
    with ExitStack() as showing:
        update = showing.enter_context(
            progress_bar("Starting (a first run compiles kernels)", total)
        )
        for item in items:
            if only_start:
                showing.close()
            else:
                update(advance=1, description="Frames")
            yield item
