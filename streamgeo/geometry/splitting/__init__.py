"""Splitting a frame into objects, and measuring their boxes and surroundings."""
