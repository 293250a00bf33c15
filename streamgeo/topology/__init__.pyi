from .comparing import bottleneck as bottleneck
from .comparing import mds as mds
from .comparing import transfer_labels as transfer_labels
from .geodesic import diagram as diagram
from .geodesic import signatures as signatures
from .pooling import SIGNATURE_LENGTH as SIGNATURE_LENGTH
from .pooling import with_persistence as with_persistence
