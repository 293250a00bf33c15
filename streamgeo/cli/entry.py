"""How the command starts and ends: every error is one line, and every stop is clean."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from threading import Event, Timer

import typer

from streamgeo.cli.app import app
from streamgeo.cli.terminal import note
from streamgeo.core.errors import StreamGeoError

_STARTING_SECONDS = 2.0


def main() -> None:
    """Run the command line of this process, and exit."""
    # A service manager's stop should close devices and recordings, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
    # The imports make a million objects that last. Searching those for garbage while they load,
    # and taking them apart at the end, would be two fifths of a short command's time.
    gc.disable()
    resuming = Timer(_STARTING_SECONDS, _collect_from_now)
    resuming.daemon = True
    resuming.start()
    has_succeeded = Event()
    # Registered first, and so called last, when all that closes at the exit has closed.
    atexit.register(_leave, has_succeeded)
    if (status := execute(sys.argv[1:])) == 0:
        has_succeeded.set()
    sys.exit(status)


def _leave(has_succeeded: Event) -> None:
    if has_succeeded.is_set():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)


def _collect_from_now() -> None:
    gc.freeze()
    gc.enable()


def execute(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("streamgeo", list(arguments) or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes once more at exit, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except typer.TyperException as error:
        note(f"error: {error.format_message().rstrip('.')}. See --help.")
        return 2
    except (StreamGeoError, OSError, MemoryError) as error:
        note(f"error: {str(error) or 'Out of memory. Thin the frames first, as with --voxel.'}")
        return 1
    return 0
