"""Methods on whole shapes, which are meshes or frames: spectra, segments, matches and edits."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
