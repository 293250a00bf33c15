"""The numba forms of the primitives."""
