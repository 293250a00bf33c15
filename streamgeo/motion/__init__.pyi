from .odometry import Odometry as Odometry
from .poses import to_world as to_world
from .registration.api import Registration as Registration
from .registration.api import register as register
from .rigid import se3_exp as se3_exp
from .rigid import se3_log as se3_log
from .voxel_map import VoxelMap as VoxelMap
