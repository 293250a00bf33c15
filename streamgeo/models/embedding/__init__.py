"""Laplacian embeddings: the functions of a state that change most slowly along trajectories."""
