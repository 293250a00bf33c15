"""Labelling the parts of a shape."""
