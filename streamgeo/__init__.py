"""Streams of point clouds: graphs, denoising, persistence and classification at sensor speed.

The public names are listed in ``__init__.pyi`` and load on first use, so that importing the
package does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
