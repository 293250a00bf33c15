"""The `streamgeo` command."""

from streamgeo.cli.app import main

__all__ = ["main"]
