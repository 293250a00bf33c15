"""A recording as JSON records and NumPy arrays, which needs no torch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.disk import MAX_POINTS, check_count, reading
from streamgeo.core.errors import FormatError
from streamgeo.io.claims import OwnInputError
from streamgeo.io.recording.layout import FRAMES, METADATA, RECORDS, Array, Header
from streamgeo.io.recording.shards import read_rows
from streamgeo.io.recording.stores import Store


class Contents:
    """The frames that were committed when it was opened. Arguments are as for `sg.Recording`.

    Attributes:
        header: `.frames`, and `.runs` with the settings of each.
    """

    def __init__(
        self,
        source: Any,
        *,
        max_points: int = MAX_POINTS,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self.store = Store(source, storage_options)
        self.name = self.store.name
        self.max_points = max_points
        self.header = self._read_header()

    def current_header(self) -> Header:
        """Read the header anew. Raises if another recording has taken this one's place."""
        header = self._read_header()
        if self.header.frames and header.runs[:1] != self.header.runs[:1]:
            raise OwnInputError(
                f"{self.name} has been overwritten since it was opened. Open it again for the new "
                "frames, or record to another path.",
                self.store.path,
            )
        return header

    def _read_header(self) -> Header:
        with reading(self.name):
            try:
                text = self.store.read(METADATA)
            except FileNotFoundError:
                raise FormatError(
                    f"{self.name} has no {METADATA}, so it is not a recording. Give the folder "
                    "that was recorded to; sg.replay opens other files."
                ) from None
            return Header.decode(self.name, text)

    def record(self, number: int) -> dict[str, Any]:
        """Read the record of frame `number`: its plain values, and where its arrays are."""
        with self.decoding(number):
            return self.unchecked_record(number)

    def unchecked_record(self, number: int) -> dict[str, Any]:
        """Read a `record` inside a `decoding` block that the caller has opened."""
        start, stop, _ = read_rows(self.store, FRAMES, number, number + 1)[0].tolist()
        record = json.loads(read_rows(self.store, RECORDS, start, stop).tobytes())
        if record["frame"] != number:
            raise ValueError(f"its place holds frame {record['frame']}")
        return record

    def array(self, place: dict[str, Any]) -> NDArray[Any]:
        """Read the values at a place that a record gives."""
        rows, *row_shape = place["shape"]
        check_count(rows, self.max_points)
        if 0 in place["shape"]:
            return np.empty(place["shape"], place["dtype"])
        array = Array(place["array"], place["dtype"], tuple(row_shape))
        return read_rows(self.store, array, place["start"], place["start"] + rows)

    def latest_time(self, number: int) -> int:
        """Read the greatest timestamp among frames 0 to `number`, or NO_TIME."""
        with self.decoding(number):
            return int(read_rows(self.store, FRAMES, number, number + 1)[0, 2])

    @contextmanager
    def decoding(self, number: int) -> Iterator[None]:
        """Name frame `number` in any error, and refuse what was read from a newer recording."""
        name = f"frame {number} of {self.name}"
        try:
            with reading(name):
                yield
        except FormatError as error:
            raise FormatError(
                f"Cannot read {name}, which is damaged: {error.__cause__}. To get all the other "
                "frames, pass skip_damaged=True to sg.replay or Recording.frames."
            ) from error.__cause__
        finally:
            # A writer replaces the header before any array, so this comes after the read.
            self.current_header()
