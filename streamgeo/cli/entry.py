"""How the command starts and ends: every error is one line, and every stop is clean."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from streamgeo.cli.app import app
from streamgeo.cli.terminal import note
from streamgeo.core.errors import StreamGeoError


def main() -> None:
    """Run the command line of this process, and exit."""
    # A service manager's stop should close devices and recordings, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
    sys.exit(execute(sys.argv[1:]))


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
