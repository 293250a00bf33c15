"""Importing optional packages, with an error that says how to get them."""

import importlib
from types import ModuleType

from streamgeo.core.errors import MissingExtraError

_SYSTEM_PACKAGES = {"realsense": "libusb-1.0-0 libudev1", "open3d": "libgl1 libegl1 libusb-1.0-0"}


def import_extra(module: str, *, extra: str, system_packages: str = "") -> ModuleType:
    """Import `module`, which comes with `extra` and links Debian's `system_packages`."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError):
            message = (
                f"{module} cannot be imported ({error}). Install the {extra} extra: "
                f'run pip install ".[{extra}]" in the streamgeo checkout.'
            )
        else:
            message = f"{module} is installed, but a system library did not load ({error})."
            if system_packages := system_packages or _SYSTEM_PACKAGES.get(extra, ""):
                message += f" On Debian or Ubuntu run: apt-get install {system_packages}"
        raise MissingExtraError(message) from error
