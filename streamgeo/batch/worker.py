"""What a local worker does as it starts. dask calls `dask_setup` in a module that it preloads."""

import signal
from contextlib import suppress
from typing import Any

import torch


def dask_setup(_: Any) -> None:
    """Limit the worker to one thread, and have it ignore Ctrl-C."""
    torch.set_num_threads(1)
    # Ctrl-C reaches every process of the terminal. The run stops its workers itself.
    with suppress(ValueError):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
