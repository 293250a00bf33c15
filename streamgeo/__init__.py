"""Streams of point clouds: graphs, denoising, persistence and classification at sensor speed.

The public names are listed in ``__init__.pyi`` and load on first use, so that importing the
package does not import torch.
"""

from streamgeo.core.exports import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
