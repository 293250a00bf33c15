"""Classifiers: the shipped ones, training your own, their files, and their robustness."""

from streamgeo.models.augmentation import Augmentation
from streamgeo.models.autoencoder.model import Autoencoder
from streamgeo.models.autoencoder.training import train_autoencoder
from streamgeo.models.classifier import Classifier
from streamgeo.models.dictionary.model import Dictionary
from streamgeo.models.dictionary.training import train_dictionary
from streamgeo.models.embedding import Embedding, train_embedding
from streamgeo.models.files import load
from streamgeo.models.inputs import Preprocessing
from streamgeo.models.robustness.attack import Attack
from streamgeo.models.robustness.report import Robustness, robustness_report
from streamgeo.models.robustness.universal import Universal
from streamgeo.models.spectral import ChebyshevConv, batch_graph
from streamgeo.models.training import train_classifier

__all__ = [
    "Attack",
    "Augmentation",
    "Autoencoder",
    "ChebyshevConv",
    "Classifier",
    "Dictionary",
    "Embedding",
    "Preprocessing",
    "Robustness",
    "Universal",
    "batch_graph",
    "load",
    "robustness_report",
    "train_autoencoder",
    "train_classifier",
    "train_dictionary",
    "train_embedding",
]
