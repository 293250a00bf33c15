from . import field as field
from . import temporal as temporal
from .api import denoise as denoise
from .api import denoiser as denoiser
from .depth.holes import fill_holes as fill_holes
