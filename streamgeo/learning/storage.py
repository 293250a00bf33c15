"""Model files of any kind: safetensors weights, with everything else as JSON in the metadata."""

import json
import zlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from streamgeo.core import disk
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import (
    ExistingFileError,
    FileError,
    FormatError,
    InputError,
    MissingFileError,
)
from streamgeo.learning.preparation import Prepared, checked_chain

Model = TypeVar("Model")
Module = TypeVar("Module", bound=torch.nn.Module)
Description = dict[str, Any]
Weights = Mapping[str, Tensor]

FORMAT_VERSION = 1
# A checkpoint of the widest network takes under a third of this.
MAX_BYTES = 2**32

# How torch.save's zip archives and bare pickles begin.
_PICKLES = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class Saved:
    """A model that one file holds. A subclass names its `kind`, which `files.KINDS` lists."""

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        usual_defaults(cls)

    def contents(self) -> tuple[Description, Weights]:
        """Return the model's JSON description and its tensors."""
        raise NotImplementedError

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        """Build the model from its `contents`, which come from a file and are not to be trusted."""
        raise NotImplementedError

    def save(self, path: disk.PathLike, *, overwrite: bool = False) -> None:
        """Write one safetensors file that `models.load` reads: whole, or not at all."""
        description, weights = self.contents()
        if isinstance(self, Prepared):
            description = {**description, "chain": self.chain}
        write_model(path, {"kind": self.kind, **description}, weights, overwrite=overwrite)

    @classmethod
    def opened(cls, model: Any, *, otherwise: str = "") -> Self:
        """Return `model` if it is of this kind, or load it from that path; see `read_model`."""
        if isinstance(model, cls):
            return model
        if not isinstance(model, str | PathLike):
            raise InputError(
                f"model must be a {cls.__name__} or the path of a saved one, not {model!r}."
            )
        return read_model(model, {cls.kind: cls.rebuilt}, otherwise=otherwise)


def assembled(make: Callable[[], Module], weights: Weights) -> Module:
    """Build a module with `make`, and load `weights` into it in its own dtypes."""
    # On the meta device nothing is allocated, and the caller's random numbers are left alone.
    with torch.device("meta"):
        module = make()
    wanted = module.state_dict()
    module.load_state_dict({n: x.to(wanted[n].dtype) for n, x in weights.items()}, assign=True)
    if not all(weight.isfinite().all() for weight in module.parameters()):
        raise ValueError("its weights are not finite")
    return module


def write_model(
    path: disk.PathLike,
    model: Mapping[str, Any],
    weights: Weights,
    *,
    overwrite: bool = False,
) -> None:
    """Write the description `model`, which names its "kind", and `weights`: whole or not at all."""
    path = disk.as_path(path)
    if path.exists() and not overwrite:
        raise ExistingFileError(f"{path} exists. Choose another path, or pass overwrite=True.")
    weights = {name: value.cpu().contiguous() for name, value in weights.items()}
    description = json.dumps(model)
    metadata = {
        "streamgeo_format": str(FORMAT_VERSION),
        "model": description,
        "crc32": _checksum(description, weights),
    }
    with disk.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with disk.replacing(path) as file:
            file.write(safetensors.torch.save(weights, metadata))


def read_model(
    path: disk.PathLike,
    builders: Mapping[str, Callable[[Description, Any], Model]],
    *,
    otherwise: str = "",
) -> Model:
    """Read a model file, and pass its description and weights to the builder for its kind.

    `otherwise` ends the advice for a missing file, as in ", or leave it out".
    """
    path = disk.as_path(path)
    metadata, weights = _read(path, otherwise)
    if metadata.get("crc32") != _checksum(metadata.get("model", ""), weights):
        raise FormatError(f"{path} is damaged: its checksum is wrong. Copy or train it again.")
    try:
        model = json.loads(metadata["model"])
        if model["kind"] in builders:
            built = builders[model["kind"]](model, weights)
            if isinstance(built, Prepared):
                built.chain = checked_chain(model.get("chain"))
            return built
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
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
            # Before any tensor is read, since another program's weights may be huge.
            _check_version(path, metadata := file.metadata() or {})
            if (size := path.stat().st_size) > MAX_BYTES:
                raise FormatError(
                    f"{path} has {size:,} bytes, past the limit of {MAX_BYTES:,} for a model. "
                    "Check that it is the right file."
                )
            # Copies, so that the model outlives any change to the file.
            return metadata, {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except FormatError:
        raise
    except FileNotFoundError as error:
        raise MissingFileError(
            f"There is no model at {path}. Give a saved model's path{otherwise}."
        ) from error
    except (OSError, ValueError) as error:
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


def _check_version(path: Path, metadata: Mapping[str, str]) -> None:
    version = metadata.get("streamgeo_format", "")
    if not version.isdecimal() or len(version) > 9:
        raise FormatError(
            f"{path} holds weights, but is not a streamgeo model. Load them into their own torch "
            "module and pass that as the model."
        )
    if int(version) > FORMAT_VERSION:
        raise FormatError(
            f"{path} has model format {version}, from a newer streamgeo; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade streamgeo."
        )


def _checksum(description: str, weights: Weights) -> str:
    checksum = zlib.crc32(description.encode())
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
