from .defects import mesh_defects as mesh_defects
from .laplacian import laplacian_of as laplacian_of
from .spectra import Spectrum as Spectrum
from .spectra import spectrum as spectrum
