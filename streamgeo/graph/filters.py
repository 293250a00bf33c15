"""Filtering by Chebyshev polynomials of the Laplacian, which needs no eigenvectors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import dct
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.tensors import as_tensor
from streamgeo.core.threads import serial_torch
from streamgeo.graph.knn import own_graph
from streamgeo.graph.laplacians import KINDS, Laplacian
from streamgeo.graph.responses import Response
from streamgeo.graph.signals import attribute, columns_of, stored_as
from streamgeo.kernels.devices import upload

MAX_ORDER = 1000

# The automatic order is the lowest whose gains are off by less than this fraction of the largest.
_TOLERANCE = 1e-4
# A response that no order can follow, such as a step, is smoothed to this order.
_SMOOTHED_ORDER = 200
_ANGLES = np.pi * (np.arange(2048) + 0.5) / 2048
# Chebyshev's nodes from 1 down to 0, then 0 itself.
_NODES = np.append((np.cos(_ANGLES) + 1) / 2, 0)


def graph_filter(
    frame: Cloud,
    response: Response,
    *,
    attr: str | None = None,
    into: str | None = None,
    kind: str = "random_walk",
    order: int | None = None,
) -> Frame:
    """Filter the frame's points, or its attribute `attr`, on its graph.

    An attribute keeps its dtype. With `into`, the result goes to that attribute instead, as floats.
    """
    frame = as_frame(frame)
    check_filter(response, attr, into, kind, order)
    frame = own_graph(frame)[0]
    signal = frame.points if attr is None else attribute(frame, attr)
    result = filter_signal(Laplacian(frame, kind), signal, response, order=order)
    if into is not None:
        return frame.with_attrs(**{into: result})
    if attr is None:
        return frame.moved(result)
    if attr == "normals":
        result = torch.nn.functional.normalize(result, dim=1)
    return frame.replace(attrs={**frame.attrs, attr: stored_as(result, signal.dtype)})


@serial_torch
def filter_signal(
    laplacian: Laplacian, signal: Any, response: Response, *, order: int | None = None
) -> Tensor:
    """Scale each graph frequency f of the (N, ...) `signal` by response(f).

    A bank, whose response gives B gains for each frequency, adds a last axis of that length.
    """
    given = laplacian.signal(signal)
    values = columns_of(given)
    if values.numel() and not torch.stack(torch.aminmax(values)).isfinite().all():
        raise InputError(
            "The signal holds NaN or infinity, which a filter would spread. graph.smooth fills "
            "in such values."
        )
    at_zero, series = _series(response, laplacian.bound, order)
    factors = np.concatenate([at_zero[None], series]).reshape(len(series) + 1, -1, 1, 1)
    first, *terms = upload(torch.from_numpy(factors).to(values.dtype), values.device)

    # The polynomial is applied as response(0) + q(L) L. L takes out the signal's offset, such as a
    # map's origin, exactly, so that neither rounding nor the series' error can scale it.
    result, scale = torch.zeros_like(first * values), 2 / laplacian.bound
    previous, current = torch.zeros_like(values), laplacian.apply(values).mul_(scale)
    for degree, term in enumerate(terms):
        if degree:
            # next = 2 (scale L - 1) current - previous, with no 2 in the first step.
            twice = min(degree, 2)
            previous.add_(current, alpha=twice).sub_(laplacian.apply(current), alpha=twice * scale)
            previous, current = current, previous.neg_()
        result.addcmul_(term, current)
    return result.addcmul_(first, values).movedim(0, -1).reshape(*given.shape, *at_zero.shape)


def check_filter(
    response: Response, attr: str | None, into: str | None, kind: str, order: int | None
) -> None:
    """Check the options of `graph_filter`."""
    options.choice("kind", kind, KINDS)
    if not isinstance(attr, str | None) or not isinstance(into, str | None):
        raise InputError(f"attr and into must be names of attributes, not {attr!r} and {into!r}.")
    if kind == "normalized" and attr is None:
        raise InputError(
            "The normalized Laplacian does not keep a constant, so it would scatter the points "
            'about their origin. Use kind="random_walk", which has the same frequencies.'
        )
    if _series(response, 2.0, order)[0].ndim and into is None:
        raise InputError("A bank of filters gives several signals: name an attribute with into=.")


def _series(response: Response, bound: float, order: int | None) -> tuple[NDArray[Any], ...]:
    """response(0), and the Chebyshev coefficients of (response - response(0)) / (t + 1).

    t runs from -1 to 1 as the frequency runs from 0 to `bound`.
    """
    gains = _gains(response, _NODES * bound)
    series = dct(gains[:-1].reshape(len(_ANGLES), -1), axis=0) / len(_ANGLES)
    if order is None:
        errors = np.abs(series)[::-1].cumsum(axis=0).max(axis=1)
        order = max(1, int((errors > _TOLERANCE * np.abs(gains).max()).sum()) - 1)
        if order > MAX_ORDER:
            order = _SMOOTHED_ORDER
            series[: order + 1] *= _jackson(order)[:, None]
    order = options.integer("order", order, most=MAX_ORDER)
    # Clenshaw's recurrence at t = -1 is a double sum, and its terms are the quotient's.
    signs = (-1.0) ** np.arange(1, order + 1)[:, None]
    quotient = 2 * signs * (signs * series[1 : order + 1])[::-1].cumsum(0).cumsum(0)[::-1]
    quotient[0] /= 2
    return gains[-1], quotient.reshape(order, *gains.shape[1:])


def _jackson(order: int) -> NDArray[Any]:
    """Compute the Jackson damping factors, which keep a Chebyshev series from ringing."""
    degrees, angle = np.arange(order + 1), np.pi / (order + 2)
    falling = (order + 2 - degrees) * np.cos(degrees * angle)
    return (falling + np.sin(degrees * angle) / np.tan(angle)) / (order + 2)


def _gains(response: Response, frequencies: NDArray[Any]) -> NDArray[Any]:
    try:
        gains = as_tensor("gains", response(torch.tensor(frequencies))).double().cpu().numpy()
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            "response must be a function from a tensor of frequencies to their gains, such as "
            f"graph.low_pass(0.2) or lambda f: torch.exp(-f). {response!r} failed: {error}"
        ) from error
    if gains.ndim == 0:
        gains = np.full_like(frequencies, gains)
    if gains.ndim > 2 or len(gains) != len(frequencies) or not np.isfinite(gains).all():
        raise InputError(
            "response must give one finite gain, or a row of them, for each frequency from 0 to "
            f"{frequencies.max():.3g}."
        )
    return gains
