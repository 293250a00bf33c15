"""What the shape methods share: cleaned surfaces, their Laplacians, spectra and descriptors."""
