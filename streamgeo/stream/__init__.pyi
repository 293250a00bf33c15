from .conformance import check_source as check_source
from .live import LiveStats as LiveStats
from .live import LiveStream as LiveStream
from .meter import Report as Report
from .meter import StageReport as StageReport
from .simulated import SimulatedSensor as SimulatedSensor
