"""Classifiers: the shipped ones, training your own, and their files."""

from streamgeo.models.classifier import Classifier
from streamgeo.models.files import load
from streamgeo.models.inputs import Preprocessing
from streamgeo.models.training import train_classifier

__all__ = ["Classifier", "Preprocessing", "load", "train_classifier"]
