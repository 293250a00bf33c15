"""An autoencoder of shapes whose latent space is tied to the spectrum (Marin and others, 2020)."""
