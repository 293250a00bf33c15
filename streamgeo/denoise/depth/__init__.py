"""Restoring frames that still have their camera's pixels."""
