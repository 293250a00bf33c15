"""The state of a training run, kept in a file so that the run can go on after a stop."""

import zlib
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from streamgeo.core import disk
from streamgeo.core.disk import as_path
from streamgeo.core.errors import InputError
from streamgeo.learning.storage import read_model, write_model


class Checkpoint:
    """A file with the weights of `module`, the state of its optimizers, and how far they came.

    `inputs` are the data and options of the run. A file from a run with others is refused.
    """

    def __init__(self, path: disk.PathLike, module: nn.Module, *inputs: Any) -> None:
        self.path, self.module, self.run = as_path(path), module, 0
        for value in inputs:
            data = (
                value.cpu().numpy().tobytes() if isinstance(value, Tensor) else repr(value).encode()
            )
            self.run = zlib.crc32(data, self.run)

    def save(self, optimizers: Sequence[Optimizer], step: int, seconds: float) -> None:
        """Write the weights, the optimizers' state and the progress."""
        weights = {f"module/{name}": value for name, value in self.module.state_dict().items()}
        for number, optimizer in enumerate(optimizers):
            for weight, state in optimizer.state_dict()["state"].items():
                weights |= {f"{number}/{weight}/{name}": value for name, value in state.items()}
        progress = {"kind": "checkpoint", "run": self.run, "step": step, "seconds": seconds}
        write_model(self.path, progress, weights, overwrite=True)

    def restore(self, optimizers: Sequence[Optimizer]) -> tuple[int, float]:
        """Load the state, and return the steps and seconds spent. With no file yet, start one."""
        if not self.path.exists():
            self.save(optimizers, 0, 0.0)
            return 0, 0.0
        progress, weights = read_model(self.path, {"checkpoint": lambda *parts: parts})
        if progress["run"] != self.run:
            raise InputError(
                f"{self.path} is the checkpoint of a run with other frames or options. Give the "
                "same ones to resume it, or delete it to start again."
            )
        parts: dict[str, dict[Any, Any]] = {}
        for key, value in weights.items():
            owner, *weight, name = key.split("/")
            part = parts.setdefault(owner, {})
            (part.setdefault(int(weight[0]), {}) if weight else part)[name] = value
        self.module.load_state_dict(parts["module"])
        for number, optimizer in enumerate(optimizers):
            optimizer.load_state_dict(
                optimizer.state_dict() | {"state": parts.get(str(number), {})}
            )
        return progress["step"], progress["seconds"]
