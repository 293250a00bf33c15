"""What drivers borrow from the core, so that their errors read like the library's own."""

from streamgeo.core import options
from streamgeo.core.extras import import_extra
from streamgeo.stream.plugins import check_options

__all__ = ["check_options", "import_extra", "options"]
