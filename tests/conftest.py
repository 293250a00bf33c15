"""Fixtures for what a machine may lack: real data, vendor SDKs and a GPU."""

import importlib
import os
from pathlib import Path

# Read as torch loads. Test processes share the cores, and idle OpenMP threads would spin on them.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Triton reads this when it is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# Threads that wait for one another on shared cores make small trainings ten times slower.
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of real data. If it exists or is named, missing data fails the test."""
    folder = Path(os.environ.get("STREAMGEO_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        if "STREAMGEO_DATA" in os.environ:
            pytest.fail(f"STREAMGEO_DATA names {folder}, which is not a folder")
        pytest.skip("no real data: set STREAMGEO_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def sdk():
    """Imports an optional package, or skips; with STREAMGEO_REQUIRE_SDKS set it never skips."""

    def load(module):
        try:
            return importlib.import_module(module)
        except (ImportError, OSError) as error:
            if os.environ.get("STREAMGEO_REQUIRE_SDKS"):
                raise
            pytest.skip(f"{module} is not available: {error}")

    return load


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Each device that this machine has."""
    return torch.device(request.param)
