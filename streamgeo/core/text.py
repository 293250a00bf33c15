"""Text for messages and terminals. It needs no torch."""

import difflib
from collections.abc import Iterable


def suggestion(name: object, known: Iterable[object]) -> str:
    """Write " Did you mean ...?" with the nearest of `known`; empty if none is near."""
    names = [each for each in known if isinstance(each, str)]
    # A shortened name, such as "voxel", shares too few letters with the whole one for difflib.
    near = difflib.get_close_matches(str(name).lower(), names, n=1) or [
        each for each in names if len(str(name)) > 2 and str(name).lower() in each
    ]
    return f" Did you mean {near[0]!r}?" if near else ""


def printable(text: object) -> str:
    """Put `text` on one line, escaping the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
