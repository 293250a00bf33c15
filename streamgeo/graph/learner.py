"""Learning the metrics of a stream, from one frame to the next."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.results import NOISE_SPECTRUM
from streamgeo.graph.knn import DEFAULT_K
from streamgeo.graph.metric import with_metric

# Earlier frames that a result depends on.
HISTORY = 8


@dataclass
class MetricLearner:
    """Call it on the frames of one sensor, in order.

    Attributes:
        learn: `learn_metric`, with its other options bound.
        frames: How many more frames to learn from.
        metric: The latest (F, F) metric.
        spectrum: A noise spectrum to use in place of a learned one.
    """

    learn: Callable[..., Frame]
    attrs: Sequence[str]
    frames: float
    metric: Tensor | None = None
    spectrum: list[float] | None = None
    _camera: Intrinsics | None = None
    _spectra: deque[list[float]] = field(default_factory=lambda: deque(maxlen=HISTORY + 1))

    def __call__(self, frame: Frame) -> Frame:
        if frame.sensor.intrinsics != self._camera:
            self._camera = frame.sensor.intrinsics
            self._spectra.clear()
        if self.frames == 0:
            frame = with_metric(frame, self.metric, attrs=self.attrs)
        else:
            frame = self.learn(frame, attrs=self.attrs, start=self.metric)
            # A frame with too few points for a neighbourhood teaches nothing.
            if len(frame) > DEFAULT_K:
                self.metric, self.frames = frame.metric, self.frames - 1
            if (measured := frame.result(NOISE_SPECTRUM)) is not None:
                self._spectra.append(measured)
        # A frame full of small things takes their shape for noise, which the median outvotes.
        learned = np.median(self._spectra, axis=0).tolist() if self._spectra else None
        spectrum = self.spectrum or learned
        return frame if spectrum is None else frame.replace(noise_spectrum=spectrum)
