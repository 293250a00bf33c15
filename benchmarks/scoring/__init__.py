"""Scores streamgeo and its peers on real sensor data with ground truth."""
