"""Reaching dask's workers, or starting some that no other user can reach."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from streamgeo.core.errors import InputError, StreamGeoError
from streamgeo.core.extras import import_extra

_CONNECT_SECONDS = 10
_LOCAL_SETTINGS = {
    # dask always opens an HTTP port in each process, which TLS does not guard. These serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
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
    """Connect to `scheduler`, an address or a `Client`, or start `workers` local workers."""
    distributed = import_extra("distributed", extra="batch")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    with ExitStack() as stack:
        if scheduler is None:
            stack.enter_context(import_extra("dask.config", extra="batch").set(_LOCAL_SETTINGS))
            import_extra("cryptography", extra="batch")
            scratch = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            scheduler = stack.enter_context(_local_cluster(distributed, workers, scratch))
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


def _local_cluster(distributed: Any, workers: int, scratch: str) -> Any:
    libraries = ("OMP", "MKL", "OPENBLAS")
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        # Whoever reaches the scheduler or a worker can run code, so only this run's key opens them.
        security=True,
        # Workers import from here, and by default it lies in a folder that all users share.
        local_directory=scratch,
        # A worker holds no results, so pausing it for its memory would free nothing.
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        env={f"{library}_NUM_THREADS": "1" for library in libraries},
        preload=["streamgeo.batch.worker"],
    )
