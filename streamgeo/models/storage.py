"""Model files of any kind: safetensors weights, with everything else as JSON in the metadata."""

import json
import os
import uuid
import zlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from streamgeo.core.errors import ExistingFileError, FileError, FormatError, MissingFileError

Model = TypeVar("Model")

FORMAT_VERSION = 1

# How torch.save's zip archives and bare pickles begin.
_PICKLES = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def write_model(
    path: str | PathLike[str],
    model: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    *,
    overwrite: bool = False,
) -> None:
    """Write the description `model`, which names its "kind", and `weights`: whole or not at all."""
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise ExistingFileError(f"{path} exists. Choose another path, or pass overwrite=True.")
    weights = {name: value.cpu().contiguous() for name, value in weights.items()}
    description = json.dumps(model)
    metadata = {
        "streamgeo_format": str(FORMAT_VERSION),
        "model": description,
        "crc32": _checksum(description, weights),
    }
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(safetensors.torch.save(weights, metadata))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise FileError(f"{path} cannot be written ({error}). Choose another path.") from error
    finally:
        if partial.exists():
            partial.unlink()


def read_model(
    path: str | PathLike[str],
    builders: Mapping[str, Callable[[dict[str, Any], dict[str, Tensor]], Model]],
    *,
    otherwise: str = "",
) -> Model:
    """What the builder for the file's kind makes of its description and weights.

    `otherwise` ends the advice for a missing file, as in ", or leave it out".
    """
    path = Path(path).expanduser()
    metadata, weights = _read(path, otherwise)
    version = metadata.get("streamgeo_format", "")
    if not version.isdecimal():
        raise FormatError(
            f"{path} holds weights, but is not a streamgeo model. Load them into their own torch "
            "module and pass that as the model."
        )
    if int(version) > FORMAT_VERSION:
        raise FormatError(
            f"{path} has model format {version}, from a newer streamgeo; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade streamgeo."
        )
    if metadata.get("crc32") != _checksum(metadata.get("model", ""), weights):
        raise FormatError(f"{path} is damaged: its checksum is wrong. Copy or train it again.")
    try:
        model = json.loads(metadata["model"])
        if model["kind"] in builders:
            return builders[model["kind"]](model, weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FormatError(
            f"{path} describes a model that this streamgeo cannot build ({error}). "
            "Upgrade streamgeo, or train it again."
        ) from error
    raise FormatError(
        f"{path} holds a model of kind {model['kind']!r}. Give one of kind "
        f"{' or '.join(map(repr, builders))}."
    )


def _read(path: Path, otherwise: str) -> tuple[dict[str, str], dict[str, Tensor]]:
    try:
        with path.open("rb") as file:
            start = file.read(4)
        with safetensors.safe_open(path, "pt") as file:
            # Copies, so that the model outlives any change to the file.
            return file.metadata() or {}, {
                n: file.get_tensor(n).clone() for n in file.offset_keys()
            }
    except FileNotFoundError as error:
        raise MissingFileError(
            f"There is no model at {path}. Give a saved model's path{otherwise}."
        ) from error
    except OSError as error:
        raise FileError(f"{path} cannot be read ({error}). Give a model file's path.") from error
    except safetensors.SafetensorError as error:
        if start.startswith(_PICKLES):
            raise FormatError(
                f"{path} is a pickle, as torch.save writes, and opening one can run code. If you "
                "trust it, load the module yourself and pass that as the model."
            ) from error
        raise FormatError(
            f"{path} is damaged, or is not a safetensors file ({error}). Copy or train it again."
        ) from error


def _checksum(description: str, weights: Mapping[str, Tensor]) -> str:
    checksum = zlib.crc32(description.encode())
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
