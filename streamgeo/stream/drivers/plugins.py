"""Finding drivers, ours and other people's alike, through their entry points."""

import json
from collections.abc import Callable, Generator
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from streamgeo.core.calls import check_options
from streamgeo.core.errors import InputError
from streamgeo.core.text import suggestion

if TYPE_CHECKING:
    from streamgeo.core.frame import Frame


def capture_reader(path: Path) -> "Callable[..., Generator[Frame, None, None]] | None":
    """Find the `read_capture` of the driver that claims `path`, if any does."""
    return getattr(_claimant(path), "read_capture", None)


def transform_reader(path: Path) -> Callable[..., Any] | None:
    """Find the `read_transforms` of the driver that claims `path`, if one does and has it."""
    return getattr(_claimant(path), "read_transforms", None)


def capture_encoder(path: Path) -> Callable[[], Any]:
    """Find the class of a driver's `ENCODERS` that makes the bytes of files named like `path`."""
    drivers = [entry.load() for entry in _registered("streamgeo.captures")]
    encoders = {end: make for one in drivers for end, make in getattr(one, "ENCODERS", {}).items()}
    if path.suffix.lower() not in encoders:
        raise InputError(f"A bag's name must end in {' or '.join(encoders)}, and {path} does not.")
    return encoders[path.suffix.lower()]


def _claimant(path: Path) -> Any:
    drivers = (entry.load() for entry in _registered("streamgeo.captures"))
    return next((driver for driver in drivers if driver.claims(path)), None)


def source_drivers() -> EntryPoints:
    """List the installed sensor drivers, each named for its URL's scheme."""
    return _registered("streamgeo.sources")


def is_sensor_url(source: object) -> bool:
    """Tell whether `source` is meant as a sensor, rather than as a path or a recording's URL."""
    scheme, separator, _ = str(source).lower().partition("://")
    if not separator or scheme in source_drivers().names:
        return bool(separator)
    import fsspec

    # A mistyped sensor gets the error that lists the sensors.
    return scheme.rpartition("::")[2] not in fsspec.available_protocols()


def source_from_url(url: str) -> Any:
    """Build the source that `scheme://address?option=value` names."""
    drivers = source_drivers()
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(f"{url!r} is not a sensor's URL: {error}.") from error
    if parts.scheme not in drivers.names:
        schemes = ", ".join(f"{name}://" for name in sorted(drivers.names))
        raise InputError(
            f"{url!r} is not a sensor's URL, which starts with one of {schemes}."
            f"{suggestion(parts.scheme, drivers.names)} For a file, use sg.replay."
        )
    make = drivers[parts.scheme].load()
    options = {name: parse_value(text) for name, text in parse_qsl(parts.query)}
    if port is not None:
        options["port"] = port
    address = [unquote(host)] if host else []
    check_options(url, make, *address, **options)
    return make(*address, **options)


@cache
def _registered(group: str) -> EntryPoints:
    return entry_points(group=group)


def parse_value(text: str) -> Any:
    """Parse a typed option as a number, true, false or a list; otherwise keep the text."""
    try:
        # A whole number too long for a float becomes infinity, which options refuse.
        return json.loads(text, parse_int=lambda word: (int if len(word) < 300 else float)(word))
    except (ValueError, RecursionError):
        return text
