"""Spoiled input for every parser: python -m tests.fuzz.run [--cases N] [--first N] [TARGET ...]

A case is made from its target's name and its number, so a finding comes again with `--first`.
Anything but a result or an `sg.StreamGeoError` is a finding, and so is too much time or memory.
It needs Linux.
"""

import argparse
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from contextlib import chdir
from fnmatch import fnmatch
from pathlib import Path
from random import Random

import psutil

import streamgeo as sg
from tests.fuzz.targets import TARGETS

# Processor time, so that a busy machine changes nothing. The other limit is for a deadlock.
CPU_SECONDS, SECONDS = 4, 120
SPARE_BYTES = 2**29
_OUT_OF_MEMORY = ("MemoryError", "allocate memory", "bad_alloc")


def fault(job):
    """What was wrong with `job()`, or None. If it takes too long, this process ends."""
    _, most = unlimited = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES, most))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    signal.alarm(SECONDS)
    try:
        job()
    except BaseException as error:
        cause = error
        while cause.__cause__ and not _is_shortage(cause):
            cause = cause.__cause__
        if _is_shortage(cause) or not isinstance(error, sg.StreamGeoError):
            error = cause if _is_shortage(cause) else error
            places = traceback.extract_tb(error.__traceback__)
            place = [each for each in places if "/lib/" not in each.filename][-1]
            return f"{Path(place.filename).name}:{place.lineno} {error!r:.160}"
    finally:
        signal.alarm(0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
    return None


def _is_shortage(error):
    return any(sign in f"{type(error).__name__} {error}" for sign in _OUT_OF_MEMORY)


def _stay_offline(event, _):
    # A spoiled name could be anybody's address.
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"{event} while parsing")


def _work(cases, at, findings, root):
    """Try `cases` from number `at.value` on, which says afterwards where a crash came."""
    sys.addaudithook(_stay_offline)
    warnings.simplefilter("ignore")
    ready = None
    for position, (name, number) in enumerate(cases[at.value :], at.value):
        at.value = position
        if name != ready:
            os.chdir(tempfile.mkdtemp(dir=root))
            ready, (path, spoil, read) = name, TARGETS[name]()
            valid = Path(path).read_bytes()
            # This shows that the sample is valid, and loads what reads it outside the limits.
            read(path)
        Path(path).write_bytes(spoil(valid, Random(f"{name} {number}")))
        if found := fault(lambda path=path, read=read: read(path)):
            print(f"{name} {number}: {found}", flush=True)
            findings.value += 1


def fuzz(names, numbers):
    """Print each finding, and return how many there were."""
    cases = [(name, number) for name in names for number in numbers]
    context = multiprocessing.get_context("fork")
    at, findings = context.RawValue("q", 0), context.RawValue("q", 0)
    with tempfile.TemporaryDirectory() as root, chdir(root):
        while at.value < len(cases):
            worker = context.Process(target=_work, args=(cases, at, findings, root))
            worker.start()
            worker.join()
            if worker.exitcode:
                name, number = cases[at.value]
                how = signal.strsignal(-worker.exitcode) if worker.exitcode < 0 else "Bad sample"
                print(f"{name} {number}: {how}", flush=True)
                findings.value += 1
                if worker.exitcode > 0:
                    at.value += numbers[-1] - number
            at.value += 1
    print(f"{findings.value} findings in {len(cases):,} cases of {len(names)} targets")
    return findings.value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["*"], help=f"globs of {', '.join(TARGETS)}")
    parser.add_argument("--cases", type=int, default=1000, help="for each target")
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_args()
    names = [name for name in TARGETS if any(fnmatch(name, glob) for glob in given.targets)]
    sys.exit(fuzz(names, range(given.first, given.first + given.cases)) > 0)


if __name__ == "__main__":
    main()
