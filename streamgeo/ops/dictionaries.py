"""The operator that marks keypoints."""

from os import PathLike

from streamgeo.models.dictionary.model import Dictionary
from streamgeo.models.files import model_with
from streamgeo.ops.lifting import Operator, lift


def keypoints(model: Dictionary | str | PathLike[str]) -> Operator:
    """Set `attrs["keypoint"]`: each keypoint's number at the point nearest it, and -1 elsewhere.

    Args:
        model: A dictionary trained with `mode="keypoints"`, or its path.
    """
    dictionary = model_with("keypoints", model)
    dictionary.require("keypoints")
    return lift("keypoints", dictionary.mark)
