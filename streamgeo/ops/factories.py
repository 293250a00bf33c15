"""What every function that builds an operator shares: its call is checked, and noted."""

import inspect
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import torch
from reactivex import Observable

from streamgeo.core.calls import check_options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.signatures import shorten
from streamgeo.stream.runtime.operator import Operator, given_a_frame

Options = ParamSpec("Options")

_LARGEST_ARRAY = 1024

_SAME_NAME = {
    "geometry": "crop transform voxel_downsample sample remove_outliers remove_plane split_objects "
    "to_device",
    "graph": "graph_filter",
    "denoise": "denoise fill_holes",
    "motion": "to_world register",
    "objects": "remove_ground",
    "shapes": "spectrum match",
}
# What under `sg.` does each operator's job on one frame.
WITHOUT_A_STREAM = {
    **{name: f"{home}.{name}" for home, names in _SAME_NAME.items() for name in names.split()},
    "normals": "geometry.with_normals",
    "knn_graph": "graph.with_graph",
    "learn_metric": "graph.with_metric",
    "persistence": "topology.with_persistence",
    "upsample": "denoise.field.upsample",
    "denoise_temporal": "denoise.temporal.TemporalDenoiser",
    "odometry": "motion.Odometry",
    "accumulate": "motion.VoxelMap",
    "ground": "objects.with_ground",
    "track": "objects.Tracker",
    "classify": "models.Classifier.predict",
    "segment": "shapes.Segmenter.predict",
    "keypoints": "models.Dictionary.keypoints",
    "record": "io.RecordingWriter",
    "write": "write",
    "save_results": "io.result",
    "view": "viewer.Viewer.show",
}


def factory(build: Callable[Options, Operator]) -> Callable[Options, Operator]:
    """Decorate a function that builds an operator, so that its arguments become the `options`."""
    signature, name = inspect.signature(build), f"ops.{build.__name__}"
    function = WITHOUT_A_STREAM.get(build.__name__)
    takes_a_frame = "template" in signature.parameters

    @wraps(build)
    def checked(*args: Options.args, **kwargs: Options.kwargs) -> Operator:
        if args and isinstance(args[0], Observable) and name != "ops.synchronize":
            raise InputError(f"{name} was piped without being called. Write {name}(...).")
        if args and isinstance(args[0], Frame) and (len(args) > 1 or not takes_a_frame):
            raise given_a_frame(build.__name__, function)
        check_options(name, build, *args, **kwargs)
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        return replace(build(*args, **kwargs), options=_plain(given.arguments), function=function)

    shorten(checked)
    return checked


def _plain(value: Any) -> Any:
    """Keep what JSON can hold of an option. A model, function or large array leaves its name."""
    if isinstance(value, Operator):
        return value.description
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        value = value.tolist() if math.prod(value.shape) <= _LARGEST_ARRAY else value
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= _LARGEST_ARRAY:
        return [_plain(item) for item in value]
    is_odd_number = isinstance(value, float) and not math.isfinite(value)
    if is_odd_number or isinstance(value, os.PathLike | torch.device):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    return getattr(value, "__name__", type(value).__name__)
