"""One signature for a whole frame."""

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.results import SIGNATURE_OPTIONS
from streamgeo.core.tensors import true_indices
from streamgeo.core.threads import serial_torch
from streamgeo.kernels.devices import upload
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.kernels.shells import shell_places
from streamgeo.topology.height import height_persistence

LANDMARKS = 8
SAMPLES = 1024
_CANDIDATES_PER_SAMPLE = 8
_NEIGHBORS = 8
_VECTOR_LENGTH = 15

SIGNATURE_LENGTH = 2 * (1 + _VECTOR_LENGTH)
# The first version sampled the points by their rows. Models that were trained on it still get it.
SIGNATURE_VERSION = 2


def check_persistence_options(of: str, landmarks: int, samples: int) -> tuple[int, int]:
    """Check the options of `with_persistence`, and return the two numbers."""
    options.choice("of", of, ("geodesic", "height"))
    landmarks = options.integer("landmarks", landmarks, most=1024)
    return landmarks, options.integer("samples", samples, least=2, most=100_000)


@serial_torch
def with_persistence(
    frame: Cloud, *, of: str = "geodesic", landmarks: int = LANDMARKS, samples: int = SAMPLES
) -> Frame:
    """Give the frame `diagrams`, and a `signature` that pools them, whatever the order of its rows.

    The "geodesic" diagrams are taken on the 8-neighbour graph of `samples` evenly spread points, so
    that they see the shape and not the sensor's density. A landmark is described by its largest
    distance and the first 15 values of its `signatures` vector. The frame's signature is the mean
    of those over the landmarks, then their maximum: 32 values in metres, zeros for no points.

    That of "height" tells places apart: see `topology.height.height_persistence`.
    """
    frame = as_frame(frame)
    landmarks, samples = check_persistence_options(of, landmarks, samples)
    diagrams, signature = (
        height_persistence(frame) if of == "height" else _geodesic(frame, landmarks, samples)
    )
    made = {"of": of, "landmarks": landmarks, "samples": samples}
    return frame.replace(diagrams=diagrams, signature=signature, signature_options=made)


@serial_torch
def geodesic_signature(frame: Frame, version: int = SIGNATURE_VERSION) -> Tensor:
    """Get the (32,) signature that a model of this `version` knows, or reuse the frame's."""
    made = frame.result(SIGNATURE_OPTIONS)
    is_wanted = made is None or (made["of"], version) == ("geodesic", SIGNATURE_VERSION)
    if frame.signature is not None and is_wanted:
        return frame.signature
    made = made or {"landmarks": LANDMARKS, "samples": SAMPLES}
    return _geodesic(frame, made["landmarks"], made["samples"], version)[1]


def _candidates(points: Tensor, count: int) -> Tensor:
    """Choose about `count` points on the CPU, in an order that rows and axes do not change.

    They are those in thin shells about the mean, from the outermost inward.
    """
    places = shell_places(points)
    indices = true_indices(places.frac() < count / len(points))
    if len(indices) < min(count, len(points)) / 2:  # As on a sphere, between two shells.
        indices = torch.arange(len(points), device=points.device)
    # Sampling and sweeping are serial, so a GPU sends the CPU a bounded number of its points.
    chosen, keys = (x.index_select(0, indices).cpu().numpy() for x in (points, -places))
    order = keys.argsort()
    is_tied = np.diff(keys[order], prepend=np.inf) == 0
    is_tied[:-1] |= is_tied[1:]
    tied = order[is_tied]
    order[is_tied] = tied[np.lexsort((*chosen[tied].T, keys[tied]))]
    spread = stratified_indices(len(order), 2 * count, torch.device("cpu"))
    return torch.from_numpy(chosen.take(order[spread.numpy()], axis=0))


def _geodesic(
    frame: Frame, landmarks: int, samples: int, version: int = SIGNATURE_VERSION
) -> tuple[tuple[Tensor, ...], Tensor]:
    if len(frame) == 0:
        return (), torch.zeros(SIGNATURE_LENGTH, device=frame.device)
    count = _CANDIDATES_PER_SAMPLE * samples
    if version == 1:
        points = frame.points[stratified_indices(len(frame), count, frame.device)].cpu()
    else:
        points = _candidates(frame.points, count)
    points = points.index_select(0, kernels.farthest_points(points, samples))
    graph = Graph(*kernels.nearest_neighbors(points, _NEIGHBORS))
    # The sample is in farthest-point order, so its first points are the best spread.
    sources = torch.arange(min(landmarks, len(points)))
    diagrams, vectors = kernels.sweep_geodesics(graph, sources, length=_VECTOR_LENGTH)
    pairs, sizes = torch.cat(diagrams), [len(diagram) for diagram in diagrams]
    reaches = torch.stack([diagram[0, 1:] for diagram in diagrams])
    described = torch.cat([reaches.float(), vectors], dim=1)
    signature = torch.cat([described.mean(dim=0), described.amax(dim=0)])
    return tuple(upload(pairs, frame.device).split(sizes)), upload(signature, frame.device)
