from .knn import knn_graph as knn_graph
from .knn import with_graph as with_graph
from .metric import learn_metric as learn_metric
from .metric import regularizer as regularizer
from .metric import with_metric as with_metric
