"""Model files: safetensors weights, with everything else as JSON in its metadata."""

import json
import os
import uuid
import zlib
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from streamgeo.core.errors import (
    ExistingFileError,
    FileError,
    FormatError,
    InputError,
    MissingFileError,
)
from streamgeo.models.classifier import Classifier
from streamgeo.models.inputs import Preprocessing
from streamgeo.models.network import Network

FORMAT_VERSION = 1
SHIPPED = {
    name: Path(__file__).with_name("weights") / f"{name}.safetensors"
    for name in ("scenes", "objects")
}

# How torch.save's zip archives and bare pickles begin.
_PICKLES = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def save(model: Classifier, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write `model` to `path`, whole or not at all."""
    network, path = model.module, Path(path).expanduser()
    if not isinstance(network, Network):
        raise InputError(
            f"A model file cannot hold the code of {type(network).__name__}. Save its state_dict "
            "with safetensors, and wrap it in models.Classifier again after loading it."
        )
    if path.exists() and not overwrite:
        raise ExistingFileError(f"{path} exists. Choose another path, or pass overwrite=True.")
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    description = json.dumps(
        {
            "kind": "classifier",
            "classes": model.classes,
            "preprocessing": asdict(model.preprocessing),
            "architecture": network.architecture,
            "settings": network.encoder.settings,
            "min_confidence": model.min_confidence,
            "report": model.report,
        }
    )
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


def load(path: str | PathLike[str]) -> Classifier:
    """The model in a file that `save` wrote, or the shipped one named "scenes" or "objects"."""
    path = SHIPPED[path] if path in SHIPPED else Path(path).expanduser()
    metadata, weights = _read(path)
    version = metadata.get("streamgeo_format", "")
    if not version.isdecimal():
        raise FormatError(
            f"{path} holds weights, but is not a streamgeo model. Load them into their own torch "
            "module and pass that to classify."
        )
    if int(version) > FORMAT_VERSION:
        raise FormatError(
            f"{path} has model format {version}, from a newer streamgeo; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade streamgeo."
        )
    if metadata.get("crc32") != _checksum(metadata.get("model", ""), weights):
        raise FormatError(f"{path} is damaged: its checksum is wrong. Copy or train it again.")
    try:
        return _rebuilt(json.loads(metadata["model"]), weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FormatError(
            f"{path} describes a model that this streamgeo cannot build ({error}). "
            "Upgrade streamgeo, or train it again."
        ) from error


def _read(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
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
            f"There is no model at {path}. Give a saved model's path, or the name of a shipped "
            f"one: {' or '.join(map(repr, SHIPPED))}."
        ) from error
    except OSError as error:
        raise FileError(f"{path} cannot be read ({error}). Give a model file's path.") from error
    except safetensors.SafetensorError as error:
        if start.startswith(_PICKLES):
            raise FormatError(
                f"{path} is a pickle, as torch.save writes, and opening one can run code. If you "
                "trust it, load the module yourself and pass that to classify."
            ) from error
        raise FormatError(
            f"{path} is damaged, or is not a safetensors file ({error}). Copy or train it again."
        ) from error


def _rebuilt(model: dict[str, Any], weights: dict[str, Tensor]) -> Classifier:
    preprocessing = Preprocessing(**model["preprocessing"])
    # On the meta device nothing is allocated, and the caller's random numbers are left alone.
    with torch.device("meta"):
        network = Network(
            len(model["classes"]),
            preprocessing,
            model["architecture"],
            model["settings"],
        )
    network.load_state_dict(weights, assign=True)
    return Classifier(
        network,
        model["classes"],
        preprocessing=preprocessing,
        min_confidence=model["min_confidence"],
        report=model["report"],
    )


def _checksum(description: str, weights: dict[str, Tensor]) -> str:
    checksum = zlib.crc32(description.encode())
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
