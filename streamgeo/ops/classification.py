"""The operator that labels frames and objects."""

from collections.abc import Sequence
from os import PathLike

from torch import nn

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.models import Classifier, load
from streamgeo.ops.lifting import Operator, lift


def classify(
    model: Classifier | nn.Module | str | PathLike[str] | None = None,
    *,
    classes: Sequence[str] | None = None,
) -> Operator:
    """Set each frame's `prediction`, or after `split_objects` that of each of its `objects`.

    Args:
        model: "objects" for the shipped object model, a trained model or its path, or a torch
            module as `models.Classifier` describes. By default the shipped scene model, which
            labels the whole frame even if it has been split.
        classes: Names for a torch module's logits.
    """
    if isinstance(model, nn.Module):
        return lift("classify", Classifier(model, classes))
    if classes is not None:
        raise InputError("classes is for a torch module. Leave it out: a model has its own.")
    if model is None or model == "scenes":
        scenes = load("scenes")

        def label_scene(frame: Frame) -> Frame:
            return frame.replace(prediction=scenes.predict(frame))

        return lift("classify", label_scene)
    if not isinstance(model, Classifier | str | PathLike):
        raise InputError(
            f'model must be "scenes", "objects", a model, a path or a torch module, not {model!r}.'
        )
    return lift("classify", model if isinstance(model, Classifier) else load(model))
