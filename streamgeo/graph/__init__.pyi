from .knn import knn_graph as knn_graph
from .knn import with_graph as with_graph
