"""One signature for a whole frame, at a cost that does not grow with the frame."""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.threads import serial_torch
from streamgeo.kernels.devices import upload
from streamgeo.kernels.sampling import stratified_indices

LANDMARKS = 8
SAMPLES = 1024
_CANDIDATES_PER_SAMPLE = 8
_NEIGHBORS = 8
_VECTOR_LENGTH = 15

SIGNATURE_LENGTH = 2 * (1 + _VECTOR_LENGTH)


def check_persistence_options(landmarks: int, samples: int) -> tuple[int, int]:
    """Check the options of `with_persistence`, and return them."""
    landmarks = options.integer("landmarks", landmarks, most=1024)
    return landmarks, options.integer("samples", samples, least=2, most=100_000)


@serial_torch
def with_persistence(frame: Cloud, *, landmarks: int = LANDMARKS, samples: int = SAMPLES) -> Frame:
    """Give the frame a diagram for each landmark, and a signature that pools them.

    The diagrams are taken on the 8-neighbour graph of `samples` evenly spread points, so that
    they see the shape and not the sensor's density. A landmark is described by its largest
    distance and the first 15 values of its `signatures` vector. The frame's signature is the mean
    of those over the landmarks, then their maximum: 32 values in metres, zeros for no points.
    """
    frame = as_frame(frame)
    landmarks, samples = check_persistence_options(landmarks, samples)
    if len(frame) == 0:
        return frame.replace(
            diagrams=(), signature=torch.zeros(SIGNATURE_LENGTH, device=frame.device)
        )
    indices = stratified_indices(len(frame), _CANDIDATES_PER_SAMPLE * samples, frame.device)
    # Sampling and sweeping are serial, so a GPU sends the CPU a bounded number of its points.
    points = frame.points.index_select(0, indices).cpu()
    points = points.index_select(0, kernels.farthest_points(points, samples))
    graph = Graph(*kernels.nearest_neighbors(points, _NEIGHBORS))
    # The sample is in farthest-point order, so its first points are the best spread.
    sources = torch.arange(min(landmarks, len(points)))
    diagrams, vectors = kernels.sweep_geodesics(graph, sources, length=_VECTOR_LENGTH)
    pairs, sizes = torch.cat(diagrams), [len(diagram) for diagram in diagrams]
    reaches = torch.stack([diagram[0, 1:] for diagram in diagrams])
    described = torch.cat([reaches.float(), vectors], dim=1)
    signature = torch.cat([described.mean(dim=0), described.amax(dim=0)])
    return frame.replace(
        diagrams=upload(pairs, frame.device).split(sizes), signature=upload(signature, frame.device)
    )


def frame_signature(frame: Frame) -> Tensor:
    """Get the frame's (32,) `signature`, computing it if it has none."""
    signature = with_persistence(frame).signature if frame.signature is None else frame.signature
    assert signature is not None
    return signature
