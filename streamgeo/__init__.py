"""Streams of point clouds: graphs, denoising, persistence and classification at sensor speed.

The public names are listed in ``__init__.pyi`` and load on first use, so that importing the
package does not import torch.
"""

import os

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# OpenMP's default spin makes every parallel step wait a time slice once another program takes a
# core. This one still bridges the gaps within a frame. It is read when torch loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
