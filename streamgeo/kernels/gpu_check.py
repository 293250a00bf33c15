"""Deciding whether `device="auto"` may take a GPU, and remembering the verdict.

The check itself, `cli/self_check.py`, needs every layer. It is run as a program, never imported.
"""

import hashlib
import json
import logging
import os
import platform
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple

import torch
from filelock import FileLock

from streamgeo.core import disk
from streamgeo.kernels.dispatch import triton_problem

MAX_SECONDS = 600

_PROGRAM = ("-P", "-m", "streamgeo.cli.self_check")
_DRIVER = Path("/proc/driver/nvidia/version")
# Other signals come from outside, and say nothing about the GPU.
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)

_log = logging.getLogger("streamgeo")
_guard = Lock()


class Verdict(NamedTuple):
    """What the self-check found.

    Attributes:
        problem: None if the GPU passed.
        is_lasting: False if another try may end otherwise, as when the GPU's memory was taken.
    """

    problem: str | None
    is_lasting: bool = True


_verdicts: dict[int | None, Verdict] = {}


def current_verdict(*, afresh: bool = False) -> Verdict:
    """Get the verdict on the current GPU, checking it if none is remembered or `afresh` is set.

    A failure is logged once in each process, unless the caller asked `afresh`.
    """
    try:
        number, verdict = torch.cuda.current_device(), None
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        number, verdict = None, Verdict(f"CUDA did not start: {error}", is_lasting=False)
    with _guard:
        if afresh or number not in _verdicts:
            verdict = _verdicts[number] = verdict or _recall_or_check(number or 0, afresh)
            if verdict.problem and not afresh:
                _log.warning(
                    "Using the CPU, since the GPU did not pass its self-check (%s). "
                    "Run `streamgeo doctor` to check it again.",
                    verdict.problem,
                )
        return _verdicts[number]


def verdict_folder() -> Path:
    """Find where verdicts are kept."""
    return disk.as_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "streamgeo"


def _recall_or_check(number: int, afresh: bool) -> Verdict:
    setup = _setup(number)
    digest = hashlib.sha256(json.dumps(setup).encode()).hexdigest()
    path = verdict_folder() / f"gpu-{digest:.16}.json"
    with ExitStack() as stack:
        # Workers that start together wait for one check. With no folder to write to, each checks.
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=2 * MAX_SECONDS))
        if not afresh:
            with suppress(OSError, ValueError, LookupError, TypeError):
                return Verdict(json.loads(path.read_bytes())["problem"])
        _log.warning("Checking cuda:%d against the CPU. Compiling can take minutes.", number)
        verdict = _check(number)
        if verdict.is_lasting:
            with suppress(OSError), disk.replacing(path) as file:
                file.write(json.dumps({"problem": verdict.problem, **setup}, indent=2).encode())
        return verdict


def _setup(number: int) -> dict[str, str | None]:
    """Describe the GPU and the versions that a verdict holds for."""
    gpu = torch.cuda.get_device_properties(number)
    setup = {
        "gpu": f"{gpu.name} {gpu.uuid}",
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "triton_problem": triton_problem(),
    }
    with suppress(OSError):
        setup["driver"] = _DRIVER.read_text()
    for package in ("streamgeo", "triton", "numba"):
        with suppress(PackageNotFoundError):
            setup[package] = version(package)
    return setup


def _check(number: int) -> Verdict:
    if getattr(sys, "frozen", False) or not sys.executable:
        return Verdict("this program has no Python to run it with", is_lasting=False)
    try:
        with TemporaryDirectory() as folder:
            return _run_program(number, Path(folder, "report.json"))
    except OSError as error:
        return Verdict(f"it could not start: {error}", is_lasting=False)


def _run_program(number: int, report: Path) -> Verdict:
    try:
        done = subprocess.run(
            [sys.executable, *_PROGRAM, f"cuda:{number}", str(report)],
            # It must import the packages that this process does.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
        )
    except subprocess.TimeoutExpired:
        # Lasting, or every start would wait as long.
        return Verdict(f"it did not finish in {MAX_SECONDS} s")
    verdict = Verdict("it did not start", is_lasting=False)
    with suppress(OSError, ValueError):
        verdict = Verdict(**json.loads(report.read_bytes()))
    if done.returncode == 0:
        return verdict
    last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
    parts = verdict.problem or "it did not end well", f"exit status {done.returncode}", *last_words
    return Verdict(f"{'; '.join(parts):.600}", verdict.is_lasting or -done.returncode in _CRASHES)
