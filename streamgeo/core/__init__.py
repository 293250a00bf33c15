"""Data types, errors, and what every layer shares: option checks, paths, seeds and progress."""
