"""What drivers borrow from the core, so that their errors read like the library's own."""

from streamgeo.core import options
from streamgeo.core.calls import check_options
from streamgeo.core.extras import import_extra

__all__ = ["check_options", "import_extra", "options"]
