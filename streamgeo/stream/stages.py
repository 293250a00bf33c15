"""Running the method of a stage: timed if anyone measures, and with device errors named."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from streamgeo.core.errors import DeviceError
from streamgeo.core.frame import Frame
from streamgeo.kernels.devices import wait_for
from streamgeo.stream.scope import Scope

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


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


def _wait_for_card(*values: object) -> None:
    # CUDA calls return before their work is done, which would bill it to a later stage.
    for value in values:
        if isinstance(value, Frame):
            wait_for(value.device)
