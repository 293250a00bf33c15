"""Crash-safe zarr recordings. docs/recordings.md describes the layout.

`layout`, `stores`, `shards` and `contents` work without torch.
"""
