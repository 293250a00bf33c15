"""Header comments that hold what a format has no field for: attributes' types, words, the CRS."""

import json
import re
from collections.abc import Iterable
from typing import Any

from streamgeo.core.frame import Frame
from streamgeo.io.formats import columns as cols

# The readers of Open3D and PCL take lines of under 1,024 bytes.
_WIDTH = 960
_KEPT = {"crs_wkt": str, "categories": dict, "survey": bool}


def format_comments(prefix: str, kind: str, notes: Iterable[str]) -> list[str]:
    """Write notes as comment lines. A long one goes on after a backslash."""
    lines = []
    for note in notes:
        pieces = [note[start : start + _WIDTH] for start in range(0, len(note), _WIDTH)]
        lines += "\\\n".join(f"{prefix}streamgeo {kind} {piece}" for piece in pieces).split("\n")
    return lines


def find(lines: Iterable[str], kind: str) -> list[str]:
    """Collect the notes of one kind from a header's lines."""
    found = (re.match(rf"(?:comment |# )?streamgeo {kind} (.*)", line) for line in lines)
    return "\n".join(match[1] for match in found if match).replace("\\\n", "").splitlines()


def format_info(prefix: str, frame: Frame, names: Iterable[str] = _KEPT) -> list[str]:
    """Write the frame's CRS and words as comment lines."""
    info = {**frame.info, "categories": cols.categories_of(frame)}
    kept = {name: info[name] for name in names if info.get(name) not in (None, {})}
    # Some readers take that word anywhere in a line for the end of a PLY's header.
    note = json.dumps(kept).replace("end_header", "end\\u005fheader")
    return format_comments(prefix, "info", [note] if kept else [])


def find_info(lines: Iterable[str]) -> dict[str, Any]:
    """Read back what `format_info` wrote."""
    info = {name: value for note in find(lines, "info") for name, value in json.loads(note).items()}
    return {name: info[name] for name, kind in _KEPT.items() if isinstance(info.get(name), kind)}
