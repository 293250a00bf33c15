"""Running a chain over a long recording on several processes or machines, through dask."""

from streamgeo.batch.running import Summary, run

__all__ = ["Summary", "run"]
