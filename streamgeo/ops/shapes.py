"""Operators on whole shapes: a frame, or each of its objects. Their methods are in `shapes`."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

import torch
from torch import nn

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Shape, as_shape, points_of
from streamgeo.core.results import DISTORTION, SPECTRUM
from streamgeo.core.tensors import take_indices
from streamgeo.io.files import read
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.dictionary.model import Dictionary
from streamgeo.models.files import model_with
from streamgeo.models.pointwise import PointLabeller
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Method, Operator, lift, lift_stateful
from streamgeo.ops.objectwise import objectwise
from streamgeo.ops.opening import mesh_at
from streamgeo.shapes.editing.editor import Editor
from streamgeo.shapes.matching.matcher import MatcherLike, Template
from streamgeo.shapes.segmentation.segmenter import Segmenter
from streamgeo.shapes.surfaces.cleaning import NoSurfaceError
from streamgeo.shapes.surfaces.spectra import MAX_EIGENPAIRS, with_spectrum
from streamgeo.shapes.surfaces.surface import check_samples


@factory
def spectrum(k: int = 30, *, model: Any = None, samples: int = 5000) -> Operator:
    """Set `info["spectrum"]`, the lowest `k` eigenvalues, and (N, k) `attrs["eigenvectors"]`.

    A frame with fewer than `k` distinct points has fewer values, and zeros for the other vectors.

    Args:
        model: Estimates the values instead, up to `k` of them, and gives no vectors: anything with
            a method `spectrum_of(frame)`, or the path of a saved one.
        samples: A frame with more points is thinned to this many first.
    """
    k = options.integer("k", k, most=min(MAX_EIGENPAIRS, check_samples(samples)))
    if model is None:
        return lift("spectrum", objectwise(partial(with_spectrum, k=k, samples=samples), SPECTRUM))
    estimate = model_with("spectrum_of", model).spectrum_of

    def method(frame: Frame) -> Frame:
        return frame.with_result(SPECTRUM, estimate(frame)[:k].tolist())

    return lift("spectrum", objectwise(method, SPECTRUM))


@factory
def segment(model: Any, *, attrs: Sequence[str] = (), points: int | None = None) -> Operator:
    """Set `attrs["labels"]`, each point's part; -1 in a frame with too few points to tell.

    Args:
        model: A `shapes.Segmenter`, a dictionary of parts, anything else whose `predict(frame)`
            gives a label a point, or the path of a saved one. Or a torch module from (1, N, 3)
            points, centred and with z up, to (1, N, parts) logits.
        attrs: For a torch module, attributes to give it as further columns.
        points: For a torch module, how many points to give it. By default all.
    """
    if isinstance(model, nn.Module) and not hasattr(model, "predict"):
        model = PointLabeller(model, attrs, points)
    elif attrs or points is not None:
        raise InputError("attrs and points are for a torch module of your own. Leave them out.")
    model = model_with("predict", model)
    if isinstance(model, Classifier):
        raise InputError("A classifier labels whole frames, not points. Give it to ops.classify.")
    predict = model.predict
    if isinstance(model, Segmenter | Dictionary):
        predict(Frame([]))  # to refuse now one that is untrained, or finds keypoints
    return lift("segment", objectwise(lambda frame: frame.with_attrs(labels=predict(frame))))


@factory
def match(
    template: Shape | disk.PathLike,
    *,
    carry: Mapping[str, Any] | None = None,
    model: MatcherLike = None,
    samples: int = 5000,
) -> Operator:
    """Set `attrs["match"]`, each point's index in `template`, and carry its attributes across.

    `info["distortion"]` says how far the match is from keeping geodesic distances. A frame that
    cannot be matched has None there, -1 for `match` and labels, and 0 for other attributes.

    Args:
        template: A mesh, a frame or the path of either. It is prepared now, once.
        carry: Arrays by name, with a row for each of its points. By default the `labels` and
            `colors` of a frame or a file.
        model: A `shapes.Matcher` or its path.
        samples: A shape with more points is thinned to this many first.
    """
    if isinstance(template, str | PathLike):
        target = mesh_at(template) or read(template)
        known = target.attrs
    else:
        target = as_shape(template, "template")
        known = target.attrs if isinstance(target, Frame) else {}
    if carry is None:
        carry = {name: known[name] for name in ("labels", "colors") if name in known}
    elif not isinstance(carry, Mapping):
        raise InputError(
            f'carry must map names to arrays, as in {{"labels": values}}, not {carry!r}.'
        )
    points = points_of(target)
    carried = Frame(points, {**carry, "match": torch.arange(len(points))}).attrs
    prepared = Template(target, model=model, samples=samples)

    def method(frame: Frame) -> Frame:
        try:
            indices, distortion = prepared.match(frame)
        except NoSurfaceError:
            blank = {name: x.new_zeros(len(frame), *x.shape[1:]) for name, x in carried.items()}
            blank |= {
                name: torch.full((len(frame),), -1) for name in blank.keys() & {"match", "labels"}
            }
            return frame.with_attrs(**blank).replace(distortion=None).with_info(distortion=None)
        found = {name: take_indices(x, indices.to(x.device)) for name, x in carried.items()}
        return frame.with_attrs(**found).with_result(DISTORTION, distortion)

    return lift("match", objectwise(method, DISTORTION))


@factory
def animate(editor: Editor) -> Operator:
    """Turn each frame of handle positions into a frame of the editor's shape, dragged to them.

    A point's `index` says which handle it is, and by default that is its position. A handle that is
    missing, as a marker given as NaN is, stays where it was last seen.
    """
    if not isinstance(editor, Editor):
        raise InputError(f"editor must be a shapes.Editor(template, handles), not {editor!r:.80}.")

    def start() -> Method:
        targets = points_of(editor.shape)[editor.handles].cpu().double()

        def drag(frame: Frame) -> Frame:
            index = frame.index.cpu()
            if len(frame) and not 0 <= index.min() <= index.max() < len(targets):
                raise InputError(
                    f"The frame's index runs from {index.min()} to {index.max()}, but there are "
                    f"{len(targets)} handles. Give one point for each, in their order."
                )
            targets[index] = frame.points.cpu().double()
            dragged = editor.drag(targets)
            cloud = dragged if isinstance(dragged, Frame) else Frame(dragged.vertices)
            kept = ("sequence", "timestamp_ns", "clock", "sensor", "label", "info")
            return cloud.to(frame.device).replace(**{name: getattr(frame, name) for name in kept})

        return drag

    return lift_stateful("animate", start, warm=False)
