from .denoiser import TemporalDenoiser as TemporalDenoiser
