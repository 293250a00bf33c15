from .ground import remove_ground as remove_ground
from .ground import with_ground as with_ground
from .tracking import Tracker as Tracker
