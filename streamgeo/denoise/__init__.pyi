from .choice import denoise as denoise
from .choice import denoiser as denoiser
