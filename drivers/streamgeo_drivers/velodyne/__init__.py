"""Velodyne LiDARs, through velodyne-decoder."""
