"""Keeping a run from replacing its own input.

A stream does not say beforehand what it will read: `concat` opens its second source only when the
first has ended. So an `Output` keeps what it replaces until the run ends, a reader that comes for
such a path is refused, and the output that this error reaches puts everything back.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from streamgeo.core.errors import InputError

_being_read: list[set[Path]] = []
_outputs: WeakSet["Output"] = WeakSet()
# Reentrant, because the garbage collector may close a reader on a thread that holds it.
_lock = threading.RLock()


def _forget() -> None:
    """Start afresh in a forked child, which has none of its parent's runs."""
    global _lock
    _lock = threading.RLock()
    _outputs.clear()
    for inputs in _being_read:
        inputs.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


class OwnInputError(InputError):
    """A run would replace what it reads, or what it was reading has been replaced.

    Attributes:
        path: The resolved path of that file or recording, if it is local.
    """

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


class Output:
    """The paths that one run replaces, and those that this process reads while it lasts."""

    def __init__(self) -> None:
        self.replaced: set[Path] = set()
        with _lock:
            self.inputs: set[Path] = set().union(*_being_read)
            _outputs.add(self)

    def check(self, path: Path) -> None:
        """Refuse a file or folder that is an input, or holds one."""
        with _lock:
            check_apart(path, self.inputs)

    def claim(self, path: Path) -> None:
        """Note that the file or folder `path` is about to be replaced, or refuse an input."""
        with _lock:
            self.check(path)
            self.replaced.add(path.resolve())

    def close(self) -> None:
        """Stop tracking the run's paths."""
        with _lock:
            _outputs.discard(self)


@contextmanager
def reading(paths: Iterable[Path]) -> Iterator[None]:
    """Mark files or recordings as inputs. Refuses one that an open `Output` has replaced."""
    inputs = {path.resolve() for path in paths}
    with _lock:
        for output in _outputs:
            for path in output.replaced:
                check_apart(path, inputs)
        for output in _outputs:
            output.inputs |= inputs
        _being_read.append(inputs)
    try:
        yield
    finally:
        with _lock:
            _being_read.remove(inputs)


def check_apart(output: Path, inputs: set[Path]) -> None:
    """Refuse an `output` that is one of the resolved `inputs`, or a folder that holds one."""
    target = output.resolve()
    if target in inputs or (target.is_dir() and any(target in path.parents for path in inputs)):
        raise OwnInputError(
            f"{output} is the source itself, or holds it, and is still being read. Replacing it "
            "would destroy it: write to another path.",
            target,
        )
