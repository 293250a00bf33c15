"""Getting an Ouster's calibration and packet layout: from a file, or by asking the sensor."""

import http.client
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from streamgeo import FileError, FormatError, SensorError
from streamgeo.stream import import_extra
from streamgeo_drivers.ouster.scans import OusterAssembler

# Real metadata is a few kilobytes, or some megabytes with zones.
_MOST_BYTES = 32 * 2**20
# Four times a scan of 256 beams by 4096 columns.
_MOST_PIXELS = 2**22
_CONNECT_SECONDS, _ANSWER_SECONDS = 0.8, 10.0


def parse(text: str | bytes, origin: object) -> Any:
    """Parse JSON `text`, which came from `origin`, into the SDK's `SensorInfo`."""
    core = import_extra("ouster.sdk.core", extra="ouster")
    try:
        info = core.SensorInfo(text if isinstance(text, str) else text.decode("utf-8-sig"))
        core.PacketFormat(info)  # The SDK checks the layout only here.
        if not 0 < info.w * info.h <= _MOST_PIXELS:
            raise ValueError(f"it claims scans of {info.h} x {info.w}")
        return info
    except (RuntimeError, ValueError, TypeError) as error:
        raise FormatError(
            f"{origin} is not Ouster metadata ({str(error).strip()[:200]}). Save the sensor's own "
            "from http://SENSOR/api/v1/sensor/metadata."
        ) from error


def load(path: str | Path) -> Any:
    """Read a JSON file into the SDK's `SensorInfo`."""
    try:
        with open(os.path.expanduser(str(path)), "rb") as file:
            text = file.read(_MOST_BYTES)
    except (OSError, ValueError) as error:
        raise FileError(f"The Ouster metadata {path} cannot be read: {error}.") from error
    return parse(text, path)


def fetch(host: str, port: int) -> Any:
    """Ask the sensor, with one GET. The SDK's own client would also POST a configuration."""
    try:
        with closing(http.client.HTTPConnection(host, port, _CONNECT_SECONDS)) as connection:
            connection.connect()
            connection.sock.settimeout(_ANSWER_SECONDS)
            connection.request("GET", "/api/v1/sensor/metadata")
            answer = connection.getresponse()
            if answer.status != 200:
                raise OSError(f"HTTP {answer.status}")
            return parse(answer.read(_MOST_BYTES), "its answer")
    except (OSError, http.client.HTTPException) as error:
        raise SensorError(
            f"No Ouster metadata came from {host}:{port} ({error}). Check the sensor's power and "
            "address, or pass metadata= with its JSON file."
        ) from error


def metadata_for(capture: Path, payloads: Sequence[bytes], given: str | Path | None) -> Any:
    """Load the `given` metadata, or that beside `capture`, if it fits `payloads`; else None."""
    if given is not None:
        info = load(given)
        return info if _fits(info, payloads) else None
    beside = [path for path in capture.parent.iterdir() if path.suffix.lower() == ".json"]
    for path in sorted(beside, key=lambda path: (path.stem != capture.stem, -len(path.stem))):
        with suppress(OSError):
            with path.open("rb") as file:
                if b"beam_altitude_angles" not in file.read(_MOST_BYTES):
                    continue
            info = load(path)
            # Legacy packets carry no serial number, so only its name ties a file to them.
            anonymous = info.format.udp_profile_lidar.name == "LEGACY"
            if _fits(info, payloads) and (capture.stem.startswith(path.stem) or not anonymous):
                return info
    return None


def _fits(info: Any, payloads: Sequence[bytes]) -> bool:
    return not all(map(OusterAssembler(info).fault, payloads))
