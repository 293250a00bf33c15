from .files import load_field as load_field
from .inference import denoise_field as denoise_field
from .network import Field as Field
from .training import train_field as train_field
from .upsampling import upsample as upsample
