"""Operators that describe a frame: by its persistence, its keypoints, or its place on a route."""

from functools import partial
from typing import Any

from streamgeo import topology
from streamgeo.core.frame import Frame
from streamgeo.core.results import EMBEDDING
from streamgeo.models.files import model_with
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, lift
from streamgeo.ops.objectwise import objectwise
from streamgeo.topology.pooling import LANDMARKS, SAMPLES, check_persistence_options


@factory
def persistence(
    *, of: str = "geodesic", landmarks: int = LANDMARKS, samples: int = SAMPLES
) -> Operator:
    """Set `frame.diagrams` and `frame.signature`.

    Args:
        of: "geodesic" tells kinds of shape apart, by a diagram for each of `landmarks` among
            `samples` of the points. "height" tells a LiDAR's places apart, whatever its heading.
    """
    check_persistence_options(of, landmarks, samples)
    method = partial(topology.with_persistence, of=of, landmarks=landmarks, samples=samples)
    return lift("persistence", method)


@factory
def keypoints(model: Any) -> Operator:
    """Set `attrs["keypoint"]`: each keypoint's number at the point nearest it, and -1 elsewhere.

    In a split frame, each object gets its own.

    Args:
        model: A dictionary trained with `mode="keypoints"`, or its path.
    """
    dictionary = model_with("keypoints", model)
    dictionary.require("keypoints")
    return lift("keypoints", objectwise(dictionary.mark))


@factory
def embed(model: Any) -> Operator:
    """Set `info["embedding"]`, a list of coordinates in which near means near along the route.

    It is None for an empty frame, which shows no place.

    Args:
        model: What `models.train_embedding` made of frames, or its path.
    """
    embedding_of = model_with("embedding_of", model).embedding_of
    embedding_of(Frame([]))  # to refuse now a model that was not trained on frames

    def place(frame: Frame) -> Frame:
        if len(frame) == 0:
            return frame.with_info(embedding=None)
        return frame.with_result(EMBEDDING, embedding_of(frame).tolist())

    return lift("embed", place)
