"""A recording as a sequence of frames."""

import bisect
import copy
import operator
import warnings
from collections.abc import Generator, Iterator
from typing import Any, overload

from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map

from streamgeo.core import options
from streamgeo.core.disk import MAX_POINTS
from streamgeo.core.errors import FormatError, InputError, StreamGeoError
from streamgeo.core.frame import Frame
from streamgeo.core.threads import serial_torch
from streamgeo.io import claims
from streamgeo.io.recording import records
from streamgeo.io.recording.contents import Contents
from streamgeo.io.recording.layout import NO_TIME
from streamgeo.kernels.devices import DeviceLike, resolve_device

# Frames differ in length, so a DataLoader's batch of them is a list. This map is the way that
# `default_collate` documents for teaching it a type.
default_collate_fn_map[Frame] = lambda batch, **_: list(batch)


class _NoSuchFrameError(StreamGeoError, IndexError):
    """A frame number is past the end."""


class Recording(Dataset[Frame]):
    """The frames of a recording, by number, slice or time. Each is read when it is asked for.

    It holds the frames that were committed when it was opened; see `refresh`.

    Args:
        path: A folder, a zip file, an fsspec URL or a zarr store.
        device: Where frames are put. DataLoader workers need the CPU.
        max_points: The most points that a frame may have.
        storage_options: Passed to fsspec with a URL.
    """

    def __init__(
        self,
        path: Any,
        *,
        device: DeviceLike = "cpu",
        max_points: int = MAX_POINTS,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self._device = resolve_device(device)
        max_points = options.integer("max_points", max_points)
        self._contents = Contents(path, max_points=max_points, storage_options=storage_options)
        self._slice: range | None = None

    @property
    def runs(self) -> list[dict[str, Any]]:
        """For each time that a writer opened it: first_frame, started, streamgeo and settings."""
        return copy.deepcopy(self._contents.header.runs)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the last of `runs`."""
        runs = self.runs
        return runs[-1]["settings"] if runs else {}

    def refresh(self) -> int:
        """Take in the frames committed since, and return the new length. A slice keeps its own."""
        self._contents.header = self._contents.current_header()
        return len(self)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> "Recording": ...
    def __getitem__(self, index: int | slice) -> "Frame | Recording":
        try:
            chosen = self._numbers[index if isinstance(index, slice) else operator.index(index)]
        except IndexError:
            raise _NoSuchFrameError(
                f"There is no frame {index} among the {len(self)} of {self._contents.name}."
            ) from None
        except (TypeError, ValueError) as error:
            raise InputError(f"Index a recording by number or slice, not {index!r}.") from error
        if isinstance(chosen, int):
            return self._read(chosen)
        part = copy.copy(self)
        part._slice = chosen
        return part

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, *, skip_damaged: bool = False) -> Generator[Frame, None, None]:
        """Yield each frame. With `skip_damaged`, a damaged one only gives a warning."""
        with claims.reading(filter(None, [self._contents.store.path])):
            for number in self._numbers:
                try:
                    frame = self._read(number)
                except FormatError as error:
                    if not skip_damaged:
                        raise
                    message = f"Skipped frame {number} of {self._contents.name}: {error.__cause__}."
                    warnings.warn(message, stacklevel=2)
                else:
                    yield frame

    def damaged(self) -> list[int]:
        """Read every frame, and return the positions of those that are damaged."""
        found = []
        for position, number in enumerate(self._numbers):
            try:
                self._read(number)
            except FormatError:
                found.append(position)
        return found

    def seek(self, timestamp_ns: int) -> int:
        """Find the position of the first frame taken at or after a time; the length if none was."""
        timestamp_ns = options.integer("timestamp_ns", timestamp_ns, least=NO_TIME + 1)
        numbers, latest_time = self._numbers, self._contents.latest_time
        if numbers.step < 0:
            raise InputError("A reversed slice cannot seek. Seek in the recording itself.")
        position = bisect.bisect_left(numbers, timestamp_ns, key=latest_time)
        if numbers and position == len(numbers) and latest_time(numbers[-1]) == NO_TIME:
            raise InputError(f"{self._contents.name} has no timestamps. Index it by number.")
        return position

    def __repr__(self) -> str:
        return f"Recording({self._contents.name!r}, {len(self):,} frames)"

    @property
    def _numbers(self) -> range:
        return range(self._contents.header.frames) if self._slice is None else self._slice

    @serial_torch
    def _read(self, number: int) -> Frame:
        with self._contents.decoding(number):
            record = self._contents.unchecked_record(number)
            frame = records.decode_record(record, self._contents.array)
        runs = (run for run in self._contents.header.runs[::-1] if run["first_frame"] <= number)
        return frame.with_history(next(runs, {}).get("chain") or None).to(self._device)
