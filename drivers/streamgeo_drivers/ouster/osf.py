"""Ouster's own recordings."""

import json
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from streamgeo import FormatError, Frame, InputError
from streamgeo.stream import import_extra
from streamgeo_drivers.ouster.frames import Converter


def claims(path: Path) -> bool:
    """Tell whether `path` is an OSF file."""
    return path.suffix.lower() == ".osf" and path.is_file()


def read_capture(
    path: Path, *, serial: int | str | None = None, returns: str = "first"
) -> Generator[Frame, None, None]:
    """Yield the scans in an OSF file, which needs `serial` if it holds several sensors."""
    osf = import_extra("ouster.sdk.osf", extra="ouster")
    try:
        with closing(osf.OsfFrameSetSource(str(path))) as source:
            infos = [info for info in source.sensor_info if serial in (None, info.sn, str(info.sn))]
            if len(infos) != 1:
                serials = ", ".join(str(info.sn) for info in source.sensor_info)
                raise InputError(f"{path} holds the sensors {serials}. Choose one with serial=.")
            convert = Converter(infos[0], returns)
            for scans in source:
                for scan in scans:
                    if scan is not None and scan.sensor_info.sn == infos[0].sn:
                        if not scan.has_field("RANGE"):
                            raise InputError(
                                f"{path} was saved without its RANGE field, so it has no points. "
                                "Save it again with all its fields."
                            )
                        yield convert(scan)
        # The SDK reads what it can of a damaged file, and only logs the rest.
        header = json.loads(osf.dump_metadata(str(path), False))["header"]
        if header["status"] != "VALID" or not 0 < header["metadata_offset"] < path.stat().st_size:
            raise ValueError("it stops short; the scans before that were whole")
    except InputError:
        raise
    except (RuntimeError, ValueError, LookupError, TypeError) as error:
        raise FormatError(
            f"{path} is truncated or is not an OSF file ({error}). Copy it again."
        ) from error
