"""Denoising and upsampling by a learned field."""

from streamgeo.denoise.field.files import load_field
from streamgeo.denoise.field.inference import denoise_field
from streamgeo.denoise.field.network import Field
from streamgeo.denoise.field.training import train_field
from streamgeo.denoise.field.upsampling import upsample

__all__ = ["Field", "denoise_field", "load_field", "train_field", "upsample"]
