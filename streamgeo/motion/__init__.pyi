from .odometry import Odometry as Odometry
from .rigid import se3_exp as se3_exp
from .rigid import se3_log as se3_log
