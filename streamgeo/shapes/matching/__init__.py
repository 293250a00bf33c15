"""Correspondence between two poses of a shape."""
