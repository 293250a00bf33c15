"""What a recording's folder holds: the header, and the zarr arrays' names and chunking."""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from streamgeo.core.errors import FormatError

VERSION = 1
METADATA = "zarr.json"
NO_TIME = -(2**63)

_NAME = re.compile(r"[a-z0-9_-]+")


@dataclass
class Header:
    """The root group's attributes. Replacing them is what commits frames.

    Attributes:
        frames: How many are committed.
        rows: For each array, how many of its rows they take up.
        runs: For each time that a writer was opened, its first frame, version and settings.
    """

    frames: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(default_factory=list)

    def encode(self) -> bytes:
        """Encode the root's zarr.json."""
        attributes = {"streamgeo": {"version": VERSION, **asdict(self)}}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        return json.dumps(group, indent=1).encode()

    @classmethod
    def decode(cls, name: object, text: bytes) -> "Header":
        """Parse and check the root's zarr.json."""
        values = json.loads(text).get("attributes", {}).get("streamgeo")
        if values is None:
            raise FormatError(f"{name} is a zarr store, but not a streamgeo recording.")
        if values["version"] > VERSION:
            raise FormatError(
                f"{name} is in recording format {values['version']}, and this streamgeo reads "
                f"formats up to {VERSION}. Upgrade streamgeo to open it."
            )
        header = cls(values["frames"], dict(values["rows"]), list(values["runs"]))
        counts = [header.frames, *header.rows.values()]
        if not all(isinstance(count, int) and 0 <= count < 2**63 for count in counts) or (
            header.frames != header.rows.get(FRAMES.name, 0)
        ):
            raise ValueError(f"the counts in its {METADATA} do not agree")
        if not all(isinstance(run, dict) and "settings" in run for run in header.runs):
            raise ValueError(f"a run in its {METADATA} has no settings")
        return header


@dataclass(frozen=True)
class Array:
    """A zarr array of rows. What one frame adds to it starts at a chunk of its own."""

    name: str
    dtype: str
    row_shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or np.dtype(self.dtype).kind not in "biufc":
            raise ValueError(f"{self.name!r} of {self.dtype!r} is not an array of a recording")

    @classmethod
    def for_field(cls, name: str, dtype: str, row_shape: tuple[int, ...]) -> "Array":
        """Choose a field's array. Names that sanitise alike share one, which does no harm."""
        clean = re.sub(r"[^a-z0-9_]", "_", name.lower())[:64]
        parts = [clean, dtype, "x".join(map(str, row_shape))]
        return cls("-".join(filter(None, parts)), dtype, row_shape)

    @property
    def row_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.row_shape)

    @property
    def chunk_rows(self) -> int:
        if self.name == FRAMES.name or self._is_depth:
            return 1
        return max(1, min(16384, 2**19 // self.row_bytes))

    @property
    def shard_chunks(self) -> int:
        return 128 if self._is_depth else 1024

    @property
    def shard_rows(self) -> int:
        return self.chunk_rows * self.shard_chunks

    @property
    def _is_depth(self) -> bool:
        return self.name.startswith("depth-")

    def shard_key(self, shard: int) -> str:
        """Return a shard's path within the recording."""
        return f"{self.name}/c.{shard}" + ".0" * len(self.row_shape)

    def blosc(self) -> dict[str, Any]:
        """Return the compressor's settings."""
        # The fastest setting that beats PNG on real depth images.
        return {"cname": "zstd", "clevel": 2, "typesize": np.dtype(self.dtype).itemsize}

    def metadata(self, rows: int) -> bytes:
        """Encode the array's zarr.json."""
        little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
        blosc = {**self.blosc(), "shuffle": "shuffle", "blocksize": 2**20}
        sharding = {
            "chunk_shape": [self.chunk_rows, *self.row_shape],
            "codecs": [
                little_endian,
                {"name": "blosc", "configuration": blosc},
                {"name": "crc32c"},
            ],
            # A checksum of the whole index would make each append rewrite committed bytes.
            # A damaged entry still shows, in the checksum of what it points to.
            "index_codecs": [little_endian],
            "index_location": "start",
        }
        grid = {"chunk_shape": [self.shard_rows, *self.row_shape]}
        array = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [rows, *self.row_shape],
            "data_type": self.dtype,
            "fill_value": {"b": False, "c": [0, 0]}.get(np.dtype(self.dtype).kind, 0),
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        }
        return json.dumps(array).encode()


# A row a frame: where its record starts and stops in RECORDS, and the latest time so far.
FRAMES = Array("frames", "int64", (3,))
# Each frame's record, as JSON text.
RECORDS = Array("records", "uint8")
