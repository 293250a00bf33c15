"""Ouster LiDARs, through the `core` and `osf` modules of ouster-sdk, which are BSD-licensed."""
