"""The operators that prepared a model's examples, and telling when a frame had others."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamgeo.core.frame import Frame

Steps = Sequence[Mapping[str, Any]]

# The operators that change what a cloud looks like. The others only place or describe it.
_SHAPING = {"accumulate", "crop", "denoise", "denoise_temporal", "fill_holes", "graph_filter"}
_SHAPING |= {"remove_ground", "remove_outliers", "remove_plane", "sample", "split_objects"}
_SHAPING |= {"upsample", "voxel_downsample"}


def preparation_of(frame: Frame) -> list[dict[str, Any]] | None:
    """List the steps of the frame's `history` that shaped it; None if it was in no stream."""
    history = frame.history
    if history is None:
        return None
    steps: list[dict[str, Any]] = []
    for step in history:
        # The streams of several sensors bring the same steps each.
        if step["operator"] in _SHAPING and step not in steps:
            steps.append(dict(step))
    return steps


def difference(trained: Steps, used: Steps) -> str | None:
    """Say how the steps in use differ from those of training; None if they do not."""
    if any(step["operator"] == "split_objects" for step in trained):
        # A crop changes which objects there are, and not what they look like.
        trained, used = ([s for s in steps if s["operator"] != "crop"] for steps in (trained, used))
    else:
        # Examples that were cut out beforehand, or whole scenes, say nothing about the cutting.
        used = [step for step in used if step["operator"] != "split_objects"]
    before, now = (
        ", ".join(s["operator"] for s in steps) or "nothing" for steps in (trained, used)
    )
    if before != now:
        return f"its examples went through {before}, and these frames through {now}"
    for old, new in zip(trained, used, strict=True):
        # An option that only one of them has comes from another version.
        for name in (n for n in old if n != "seed" and old[n] != new.get(n, old[n])):
            return f"{old['operator']} had {name}={old[name]!r}, and now has {new[name]!r}"
    return None
