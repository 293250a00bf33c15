"""Laplacian surface editing, coating transfer and transplanting."""
