"""A stand-in for a CUDA GPU: CPU tensors that say they are on it, and obey its rules of placement.

It holds for the calling thread, and primitives take their torch forms. The tag is on a tensor's
storage, so views and parameters keep it. It shows nothing of Triton, streams or CUDA's arithmetic.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from streamgeo.kernels import dispatch

# No real GPU's number, since modules and constants are cached by device.
DEVICE = torch.device("cuda", 63)
CPU = torch.device("cpu")

_HOST_ONLY = {"numpy", "__array__", "__dlpack__", "pin_memory", "apply_"}
_TAKE_ONLY_A_SHAPE = {"expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
_NO_CPU_SCALARS = {"stack", "cat", "hstack", "vstack", "column_stack", "searchsorted", "bucketize"}
_PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "mv", "dot", "addmm", "einsum"}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}


@contextmanager
def stand_in():
    """Make `DEVICE` exist, and yield it."""
    form_for = dispatch.form_for

    def torch_forms(device_type, plain):
        return plain if device_type == "cuda" else form_for(device_type, plain)

    with ExitStack() as stack:
        for patch in (
            mock.patch.object(dispatch, "form_for", torch_forms),
            mock.patch.multiple(
                torch.cuda,
                device_count=lambda: DEVICE.index + 1,
                current_device=lambda: DEVICE.index,
                current_stream=mock.Mock(),
                device=nullcontext,
            ),
            _Placement(),
        ):
            stack.enter_context(patch)
        yield DEVICE


def _holder(tensor):
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_there(tensor):
    return getattr(_holder(tensor), "is_on_stand_in", False)


def _leaves(value, kind=Tensor):
    if isinstance(value, kind):
        return [value]
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in _leaves(part, kind)]
    return []


def _placed(result, is_there, source):
    """Put `result` on either device, copying it if it shares a `source` that is on the other."""
    if source is not None and _is_there(source) != is_there and _holder(result) is _holder(source):
        result = result.clone()
    _holder(result).is_on_stand_in = is_there
    return result


def _refuse(name, why="found at least two devices, cuda and cpu"):
    raise RuntimeError(f"On a GPU, {name} would fail: {why}")


def _check_indexing(name, tensor, index, value=None, *_):
    indices = [part for part in _leaves(index) if part.ndim]
    if not _is_there(tensor) and any(map(_is_there, indices)):
        _refuse(name, "the indices are on the GPU, and the tensor is not")
    # Assigning to a plain slice is a copy, which may cross.
    parts = index if isinstance(index, tuple) else (index,)
    is_scatter = indices or any(isinstance(part, list | np.ndarray) for part in parts)
    has_values = isinstance(value, Tensor) and value.ndim
    if is_scatter and has_values and _is_there(value) != _is_there(tensor):
        _refuse(name)


class _Placement(TorchFunctionMode):
    def __torch_function__(self, func, _, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        first = args[0] if args and isinstance(args[0], Tensor) else None
        if name == "__get__" and _is_there(first):
            answers = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", None)) in answers:
                return answers[attribute]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, first, args[1:], kwargs)
        if name == "_parse_to" or func is torch.device:
            return func(*args, **kwargs)
        if name in _HOST_ONLY and _is_there(first):
            _refuse(name, "the tensor must be copied to the CPU first")
        if name == "pin_memory":
            return first.clone()

        given = (*args, *kwargs.values())
        tensors = _leaves(given)
        is_there = any(map(_is_there, tensors))
        if name in ("__getitem__", "__setitem__", "index_put_", "index_put"):
            _check_indexing(name, *args)
            is_there = _is_there(first)
        elif name in _TAKE_ONLY_A_SHAPE or name in _FROM_DATA or name in ("copy_", "__set__"):
            is_there = first is not None and _is_there(first)
        elif is_there:
            on_cpu = [tensor for tensor in tensors if not _is_there(tensor)]
            is_written = (
                name.endswith("_") and not name.endswith("__") and not _is_there(tensors[0])
            )
            if any(tensor.ndim or name in _NO_CPU_SCALARS for tensor in on_cpu) or is_written:
                _refuse(name)
            if any(array.ndim for array in _leaves(given, np.ndarray)):
                _refuse(name, "one operand is a NumPy array")
            if name in _PRODUCTS and not tensors[0].is_floating_point():
                _refuse(name, "it has no products of integer matrices")
        if kwargs.get("device") is not None:
            is_there = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = CPU if is_there else kwargs["device"]
        if is_there and kwargs.get("generator") is not None:
            _refuse(name, "the generator is the CPU's")

        result = func(*args, **kwargs)
        if name in _FROM_DATA:
            # It may share a NumPy array's memory, which an upload would not.
            return _placed(
                result.clone() if is_there and first is None else result, is_there, first
            )
        if is_there:
            for tensor in _leaves(result):
                if not any(tensor is one for one in tensors):
                    _holder(tensor).is_on_stand_in = True
        return result

    def _move(self, name, tensor, args, kwargs):
        is_there = {"cpu": False, "cuda": True}.get(name, _is_there(tensor))
        dtype = tensor.dtype
        for value in (*args, *kwargs.values()):
            if isinstance(value, Tensor):
                is_there, dtype = _is_there(value), value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif isinstance(value, str | torch.device):
                is_there = torch.device(value).type == "cuda"
        layout = kwargs.get("memory_format", torch.preserve_format)
        result = tensor.to(dtype, copy=kwargs.get("copy", False), memory_format=layout)
        return _placed(result, is_there, tensor)
