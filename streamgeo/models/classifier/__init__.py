"""Classifiers of frames and objects: their input, architectures, training and calibration."""
