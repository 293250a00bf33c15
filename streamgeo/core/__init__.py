"""Data types and errors."""
