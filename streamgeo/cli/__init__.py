"""The `streamgeo` command."""

from streamgeo.cli.entry import main

__all__ = ["main"]
