"""The operator that adds frames to a recording."""

from collections.abc import Mapping
from typing import Any

from streamgeo.core import disk
from streamgeo.core.frame import Frame
from streamgeo.io.recording.records import to_json
from streamgeo.io.recording.writer import LateWriter, check_target
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Sink, lift_sink
from streamgeo.stream.runtime.operator import Operator
from streamgeo.stream.runtime.route import Upstream, route_of


@factory
def record(
    path: disk.PathLike,
    *,
    append: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Operator:
    """Add each frame to a crash-safe zarr recording, which is whole before the stream ends.

    The path is left alone until the first frame, so a source that fails to start costs nothing.

    Args:
        append: Continue the recording at `path` if there is one.
        overwrite: Replace it.
        settings: Notes of your own, in values that JSON can hold. The operators before this
            one are saved with their options anyway.
    """
    target = check_target(path, append=append, overwrite=overwrite).absolute()
    to_json("settings", settings)
    modes = {"append": append, "overwrite": overwrite}

    def open_sink() -> Sink:
        check_target(target, **modes)
        upstream = Upstream()
        chain: list[dict[str, Any]] = []
        writer = LateWriter(target, settings=settings, chain=chain, **modes)

        def save(frame: Frame) -> None:
            # The frames of another branch may come much later than the first.
            if upstream.add(route_of(frame)):
                chain[:] = [one.operator.description for one in upstream.stages if one.operator]
            writer.save(frame)

        return Sink(save, writer.close, finish=writer.open)

    return lift_sink("record", open_sink)
