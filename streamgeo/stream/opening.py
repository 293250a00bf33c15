"""Any source by its name, as the command line takes it."""

import os
from typing import Any

from reactivex import Observable

from streamgeo.core.frame import Frame
from streamgeo.stream.live import live
from streamgeo.stream.plugins import check_options, is_sensor_url
from streamgeo.stream.replay import replay


def open_stream(source: str | os.PathLike[str], **options: Any) -> Observable[Frame]:
    """`live(source, **options)` for a sensor's URL, and otherwise `replay(source, **options)`."""
    if is_sensor_url(source):
        check_options(source, live, source, **options)
        return live(str(source), **options)
    return replay(source, **options)
