"""The operators that label frames and objects."""

from collections.abc import Sequence
from functools import partial
from os import PathLike

from torch import nn

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.models import Classifier, Preprocessing
from streamgeo.models.classifier.stability import Stabilizer
from streamgeo.models.files import load
from streamgeo.ops.batching import lift_batched
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, lift, lift_stateful


@factory
def classify(
    model: Classifier | nn.Module | disk.PathLike | None = None,
    *,
    classes: Sequence[str] | None = None,
    max_novelty: float = 1.0,
    attrs: Sequence[str] = (),
    batch: int = 1,
    latency: float = 0.05,
) -> Operator:
    """Set each frame's `prediction`, or after `split_objects` that of each of its `objects`.

    Args:
        model: "objects" for the shipped object model, a trained model or its path, or a torch
            module as `models.Classifier` describes. By default the shipped scene model, which
            labels the whole frame even if it has been split.
        classes: The model's classes to keep, while the others become unknown. For a torch module,
            the names of its logits.
        max_novelty: What has a higher `prediction.novelty` is unknown. Lower it to catch more.
        attrs: For a torch module, attributes to give it as further columns, such as "intensity".
        batch: Above 1, label up to this many frames at once, on a thread of its own.
        latency: Seconds that a frame may spend on waiting for its batch and on being labelled.
    """
    batch = options.integer("batch", batch, most=4096)
    latency = options.positive("latency", latency)
    whole = model is None or model == "scenes"
    if isinstance(model, nn.Module):
        wanted = Preprocessing(points=1024, signature=False, attrs=attrs)
        model, classes = Classifier(model, classes, preprocessing=wanted), None
    elif attrs:
        raise InputError("attrs are for a torch module of your own. Leave them out.")
    elif model is None or isinstance(model, str | PathLike):
        model = load("scenes" if model is None else model, kinds=[Classifier.kind])
    elif not isinstance(model, Classifier):
        raise InputError(
            f'model must be "scenes", "objects", a model, a path or a torch module, not {model!r}.'
        )
    model = model if classes is None else model.limited_to(classes)
    model = model if max_novelty == 1 else model.with_max_novelty(max_novelty)
    label = partial(model.label, whole=whole)
    if batch > 1:
        return lift_batched("classify", label, batch, latency)
    return lift("classify", lambda frame: label([frame])[0])


@factory
def stabilize(window: int = 7, *, reach: float | None = None) -> Operator:
    """Keep the labels of `classify` from flickering, the frame's own and those of its objects.

    A label gives way only to an answer, unknown included, that leads it by two among the last
    `window` frames. The probabilities are their means over those frames.

    Args:
        reach: Metres that an object may move between frames and still count as the same one. By
            default about its own size.
    """
    start = partial(Stabilizer, window, reach)
    start()  # to check the options now
    # The label that has to give way was itself chosen over a window.
    return lift_stateful("stabilize", start, memory=2 * window)
