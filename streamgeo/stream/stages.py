"""Running the method of a stage: timed, with device errors named, or just to warm it."""

import logging
import time
from collections.abc import Callable, Iterable
from threading import Event
from typing import ParamSpec, TypeVar

import torch

from streamgeo.core.errors import DeviceError
from streamgeo.core.frame import Frame
from streamgeo.stream.scope import Method, Scope

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# With fewer points than this a method may take a shortcut, and load no kernel.
_ENOUGH_TO_WARM = 200


def guarded(
    name: str, method: Callable[Arguments, Result], scope: Scope
) -> Callable[Arguments, Result]:
    """`method` as the stage `name`, which is timed only if something downstream measures."""
    stage = scope.stage(name) if scope.meters else None

    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            if stage is None:
                return method(*args, **kwargs)
            _wait_for_card(*args)
            start = time.perf_counter()
            result = method(*args, **kwargs)
            _wait_for_card(result)
            if result is not None:
                stage.add(time.perf_counter() - start)
            return result
        except torch.OutOfMemoryError as error:
            raise DeviceError(
                f"The CUDA card ran out of memory in {name}. Put ops.voxel_downsample or "
                'ops.sample before it, or give the source device="cpu".'
            ) from error

    return call


def warm(warmers: Iterable[Callable[[], Method]], frame: Frame, stopped: Event) -> None:
    """Put a made-up `frame` through throwaway copies of the stages, to load their kernels."""
    for start in warmers:
        if stopped.is_set():
            return
        try:
            result = start()(frame)
            if len(result) >= _ENOUGH_TO_WARM:
                frame = result
        except Exception:
            # The frame may lack what this stage needs. A true fault shows on the first real one.
            logging.getLogger("streamgeo").debug("A stage could not be warmed.", exc_info=True)


def _wait_for_card(*values: object) -> None:
    # CUDA calls return before their work is done, which would bill it to a later stage.
    for value in values:
        if isinstance(value, Frame) and value.points.is_cuda:
            torch.cuda.current_stream(value.device).synchronize()
