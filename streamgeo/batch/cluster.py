"""Reaching dask's workers, or starting some on loopback."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from streamgeo.core.errors import InputError, StreamGeoError
from streamgeo.core.extras import import_extra

_CONNECT_SECONDS = 10
_LOCAL_SETTINGS = {
    # dask has freed memory returned to the system at once, and each frame would fault it in again.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.nanny.environ": {},
    # Each of these wakes a thread in every process many times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "2s",
}


class ClusterError(StreamGeoError, ConnectionError):
    """A scheduler does not answer, or a range of frames kills every worker that takes it."""


@contextmanager
def connected(scheduler: Any, workers: int) -> Iterator[Any]:
    """A client of `scheduler`, an address or a `Client`, or of that many new local `workers`."""
    distributed = import_extra("distributed", extra="batch")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    with ExitStack() as stack:
        if scheduler is None:
            stack.enter_context(import_extra("dask.config", extra="batch").set(_LOCAL_SETTINGS))
            scheduler = stack.enter_context(_local_cluster(distributed, workers))
        try:
            if isinstance(scheduler, str):
                # A client that fails on the address's form hangs when it is collected.
                distributed.comm.get_address_host_port(scheduler, strict=False)
            client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError as error:
            raise ClusterError(
                f"No dask scheduler answers at {scheduler}. Check the address that it printed."
            ) from error
        except (TypeError, ValueError) as error:
            raise InputError(
                f'scheduler must be an address such as "tcp://HOST:8786", not {scheduler!r}.'
            ) from error
        yield stack.enter_context(client)


def _local_cluster(distributed: Any, workers: int) -> Any:
    libraries = ("OMP", "MKL", "OPENBLAS")
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        # A worker holds no results, so pausing it for its memory would free nothing.
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        env={f"{library}_NUM_THREADS": "1" for library in libraries},
        preload=["streamgeo.batch.worker"],
    )
