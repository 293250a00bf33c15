from .api import denoise as denoise
from .api import denoiser as denoiser
