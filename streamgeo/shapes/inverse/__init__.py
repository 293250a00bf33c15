"""Recovering a shape from its spectrum."""
