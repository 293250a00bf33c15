"""Labels that hold still from frame to frame."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.prediction import Prediction
from streamgeo.core.tensors import Array
from streamgeo.objects.association import associate
from streamgeo.objects.completion import with_labels


class _Track(NamedTuple):
    """The latest answers for one thing, and the steady answer made of them."""

    answers: tuple[Prediction, ...]
    steady: Prediction


@usual_defaults
class Stabilizer:
    """Steadies the answers of one stream's frames, given in order. See `ops.stabilize`."""

    def __init__(self, window: int, reach: float | None) -> None:
        self.window = options.integer("window", window, most=1000)
        self.reach = None if reach is None else options.positive("reach", reach)
        self.whole: _Track | None = None
        self.tracks: dict[int, _Track] = {}
        self.middles = np.empty((0, 3))

    def __call__(self, frame: Frame) -> Frame:
        if frame.prediction is None and frame.object_predictions is None:
            raise InputError(
                f"Frame {frame.sequence} has no prediction to stabilize. Put ops.stabilize right "
                "after ops.classify."
            )
        if frame.prediction is not None:
            self.whole = self._extended(self.whole, frame.prediction)
            frame = frame.replace(prediction=self.whole.steady)
        if frame.object_predictions is not None:
            steady = self._objects(frame, frame.object_predictions)
            # A tracker's boxes are better than one frame's.
            if frame.object_tracks:
                return frame.replace(object_predictions=steady)
            return with_labels(frame, steady)
        return frame

    def _objects(self, frame: Frame, answers: tuple[Prediction, ...]) -> tuple[Prediction, ...]:
        numbers, middles, radii = _extents(frame, len(answers))
        if frame.pose is not None:
            middles = middles @ frame.pose[:3, :3].T + frame.pose[:3, 3]
        now, reaches = (
            middles.numpy(),
            np.full(len(radii), self.reach) if self.reach else 2 * radii.numpy(),
        )

        def cost(rows: Array, others: Array) -> Array:
            distances = np.linalg.norm(now[rows] - self.middles[others], axis=1)
            return np.where(distances <= reaches[rows], distances, np.inf)

        earlier = associate(now, self.middles, cost).tolist()
        steady, tracks = list(answers), {}
        for place, (number, before) in enumerate(zip(numbers, earlier, strict=True)):
            tracks[place] = self._extended(self.tracks.get(before), answers[number])
            steady[number] = tracks[place].steady
        self.tracks, self.middles = tracks, now
        return tuple(steady)

    def _extended(self, track: _Track | None, answer: Prediction) -> _Track:
        if track is None or track.steady.classes != answer.classes:
            return _Track((answer,), answer)
        answers, label = (*track.answers, answer)[-self.window :], track.steady.label
        votes = Counter(one.label for one in reversed(answers))
        rival, count = votes.most_common(1)[0]
        # A lead of one is not enough: two answers that alternate would swap it every frame.
        if count > votes[label] + 1 or votes[label] == 0:
            label = rival
        probabilities = torch.stack([one.probabilities for one in answers]).mean(dim=0)
        return _Track(answers, Prediction(label, probabilities, answer.classes, answer.novelty))


def _extents(frame: Frame, count: int) -> tuple[list[int], Tensor, Tensor]:
    """The numbers of the M objects that have points, their (M, 3) means and (M,) RMS radii."""
    bins = (frame.attrs["object"].long() + 1).clamp(min=0)
    points = frame.points.double()
    terms = torch.cat([torch.ones_like(points[:, :1]), points], dim=1)
    sums = terms.new_zeros(count + 1, 4).index_add_(0, bins, terms)
    middles = sums[:, 1:] / sums[:, :1]
    spread = sums.new_zeros(count + 1).index_add_(0, bins, (points - middles[bins]).square().sum(1))
    numbers = sums[1:, 0].nonzero()[:, 0]
    radii = (spread / sums[:, 0]).sqrt()
    return numbers.tolist(), middles[numbers + 1].cpu(), radii[numbers + 1].cpu()
