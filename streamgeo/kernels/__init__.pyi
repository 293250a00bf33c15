from .devices import resolve_device as resolve_device
from .neighbors import nearest_neighbors as nearest_neighbors
