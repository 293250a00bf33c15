"""Classifiers: the shipped ones, training your own, their files, and their robustness."""

from streamgeo.models.augmentation import Augmentation
from streamgeo.models.classifier import Classifier
from streamgeo.models.files import load
from streamgeo.models.inputs import Preprocessing
from streamgeo.models.robustness.attack import Attack
from streamgeo.models.robustness.report import Robustness, robustness_report
from streamgeo.models.spectral import ChebyshevConv, batch_graph
from streamgeo.models.training import train_classifier

__all__ = [
    "Attack",
    "Augmentation",
    "ChebyshevConv",
    "Classifier",
    "Preprocessing",
    "Robustness",
    "batch_graph",
    "load",
    "robustness_report",
    "train_classifier",
]
