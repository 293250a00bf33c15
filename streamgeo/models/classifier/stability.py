"""Labels that hold still from frame to frame."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.prediction import Prediction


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
        self.middles = torch.empty(0, 3, dtype=torch.float64)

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
            frame = frame.replace(object_predictions=self._objects(frame, frame.object_predictions))
        return frame

    def _objects(self, frame: Frame, answers: tuple[Prediction, ...]) -> tuple[Prediction, ...]:
        numbers, middles, radii = _extents(frame, len(answers))
        earlier = _matches(middles, self.middles, self.reach or 2 * radii)
        steady, tracks = list(answers), {}
        for place, (number, before) in enumerate(zip(numbers, earlier, strict=True)):
            tracks[place] = self._extended(self.tracks.get(before), answers[number])
            steady[number] = tracks[place].steady
        self.tracks, self.middles = tracks, middles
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
        return _Track(answers, Prediction(label, probabilities, answer.classes))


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


def _matches(now: Tensor, before: Tensor, reach: Tensor | float) -> list[int]:
    """For each of `now`, its row of `before` if each is the other's nearest within reach, or -1."""
    if len(now) == 0 or len(before) == 0:
        return [-1] * len(now)
    back, distances = (column[:, 0] for column in kernels.nearest_neighbors(before, 1, now))
    forth = kernels.nearest_neighbors(now, 1, before)[0][:, 0]
    return back.where((forth[back] == torch.arange(len(now))) & (distances <= reach), -1).tolist()
