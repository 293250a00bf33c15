"""The operator that adds frames to a recording."""

from collections.abc import Mapping
from typing import Any

from reactivex import Observable
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo.core import disk
from streamgeo.core.frame import Frame
from streamgeo.io.recording.records import to_json
from streamgeo.io.recording.writer import LateWriter, check_target
from streamgeo.ops.lifting import (
    Observer,
    Operator,
    Scheduler,
    Subscription,
    lift,
    subscribing,
)
from streamgeo.stream import scope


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

    def subscribe(
        frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        after = scope.current()
        after.remember("record", None)
        check_target(target, **modes)
        chain: list[dict[str, Any]] = []
        writer = LateWriter(target, settings=settings, chain=chain, **modes)

        def finish(error: Exception | None = None) -> None:
            try:
                if error is None:
                    writer.open()
                writer.close(error)
            except Exception as failure:
                error = error or failure
            observer.on_completed() if error is None else observer.on_error(error)

        try:
            saved = frames.pipe(lift("record", writer.save, warm=False))
            with scope.upstream(chains=(*after.chains, chain)):
                running = saved.subscribe(observer.on_next, finish, finish, scheduler=scheduler)
        except BaseException:
            writer.close()
            raise
        return CompositeDisposable(running, Disposable(writer.close))

    return subscribing(subscribe)
