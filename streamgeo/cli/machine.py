"""`devices` and `doctor`: what this machine has, and how to get what it lacks."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from streamgeo.cli import terminal
from streamgeo.core.errors import MissingExtraError, StreamGeoError
from streamgeo.core.extras import import_extra
from streamgeo.kernels.devices import device_names, resolve_device
from streamgeo.kernels.dispatch import triton_problem
from streamgeo.kernels.gpu_check import current_verdict, verdict_folder
from streamgeo.stream.drivers.plugins import source_drivers

_EXTRAS = {
    "realsense": ("pyrealsense2",),
    "ouster": ("ouster.sdk.core", "dpkt"),
    "velodyne": ("velodyne_decoder", "dpkt"),
    "ros": ("rosbags.highlevel", "mcap.reader"),
    "e57": ("pye57",),
    "open3d": ("open3d",),
    "viewer": ("viser", "matplotlib"),
    "rerun": ("rerun",),
    "batch": ("distributed",),
}
_PACKAGES = ("streamgeo", "torch", "numba", "triton", "numpy", "zarr", "reactivex")
_FORMS = {
    "ouster": "a network sensor: give ouster://HOST",
    "velodyne": "a network sensor: give velodyne://, or velodyne://ADDRESS:PORT to listen there",
    "sim": "always there: sim://room, sim://street and so on",
}
_UDP_LIMIT, _UDP_WANTED = Path("/proc/sys/net/core/rmem_max"), 2**25


def show_devices(as_json: bool) -> None:
    """Print the compute devices and the sensors."""
    compute = _compute()
    sensors = [_sensors(driver) for driver in sorted(source_drivers(), key=lambda d: d.name)]
    rows = [(one["device"], one["name"] + " (the default)" * one["default"]) for one in compute]
    for one in sensors:
        rows += one["found"].items() or [(one["url"], one["note"])]
    terminal.report({"compute": compute, "sensors": sensors}, terminal.aligned(rows), as_json)


def show_doctor(as_json: bool) -> None:
    """Check any GPU afresh, and print versions, the state of each extra, and advice."""
    packages: dict[str, str] = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            packages[name] = version(name)
    check = _gpu_check()
    compute = _compute()
    used = next(one for one in compute if one["default"])
    problems = {extra: _problem(extra) for extra in _EXTRAS}
    facts = {
        "packages": packages,
        "device": used["device"],
        "compute": compute,
        "gpu_check": check,
        "extras": {name: {"ready": not why, "remedy": why} for name, why in problems.items()},
        "advice": (advice := _advice(has_gpu=check is not None)),
    }
    lines = [
        ", ".join(map(" ".join, packages.items())),
        f"Chains run on {used['device']}: {used['name']}",
        *(_explained(check) if check else ()),
        "",
        *terminal.aligned((extra, why or "ready") for extra, why in problems.items()),
    ]
    terminal.report(facts, [*lines, "", *advice] if advice else lines, as_json)


def _gpu_check() -> dict[str, Any] | None:
    if not torch.cuda.is_available():
        return None
    problem, is_lasting = current_verdict(afresh=True)
    return {"passed": problem is None, "problem": problem, "is_lasting": is_lasting}


def _explained(check: dict[str, Any]) -> list[str]:
    return [
        "",
        'device="auto" takes a GPU only if the kernels and main chains match the CPU on it.',
        "This GPU passed."
        if check["passed"]
        else f'This GPU did not pass: {check["problem"]}\ndevice="cuda" takes it all the same.',
        f"The verdict holds for this GPU and these versions, and is kept in {verdict_folder()}."
        if check["is_lasting"]
        else "The cause may pass, so this result is not kept.",
    ]


def _compute() -> list[dict[str, Any]]:
    names = device_names()
    used = str(resolve_device("auto"))
    return [{"device": key, "name": name, "default": key == used} for key, name in names.items()]


def _sensors(driver: Any) -> dict[str, Any]:
    """List what a driver finds. Nothing is sent to the network in search of a sensor."""
    url, found, note = f"{driver.name}://", {}, _FORMS.get(driver.name, "installed")
    try:
        if discover := getattr(driver.load(), "discover", None):
            found = {f"{url}{address}": model for address, model in discover().items()}
            note = f"{len(found) or 'none'} attached"
    except (StreamGeoError, ImportError) as error:
        note = str(error)
    return {"url": url, "found": found, "note": note}


def _problem(extra: str) -> str | None:
    try:
        for module in _EXTRAS[extra]:
            import_extra(module, extra=extra)
    except MissingExtraError as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            return f'missing: run pip install ".[{extra}]" in the streamgeo checkout'
        return str(error)
    return None


def _advice(*, has_gpu: bool) -> list[str]:
    advice = []
    if not has_gpu:
        advice.append(
            "To use an NVIDIA GPU, install a CUDA build of torch: this one is for the CPU only."
            if torch.version.cuda is None
            else "torch sees no CUDA GPU. If there is one, check its driver with nvidia-smi."
        )
    elif problem := triton_problem():
        advice.append(f"The GPU runs the slower torch forms of the kernels. {problem}")
    with suppress(OSError, ValueError):
        if int(_UDP_LIMIT.read_text()) < 2**21:
            advice.append(
                "A LiDAR could lose packets to small UDP buffers: run "
                f"sudo sysctl -w net.core.rmem_max={_UDP_WANTED}"
            )
    return advice
