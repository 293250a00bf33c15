"""Sensors and files as streams."""
