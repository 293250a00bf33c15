"""A viser server that only this machine can reach, and that prints nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import rich

from streamgeo.core.extras import import_extra

HOST = "127.0.0.1"

_LOOPBACK = (HOST, "localhost", "::1")


def start(port: int) -> Any:
    viser: Any = import_extra("viser", extra="viewer")
    with _silence():
        server = viser.ViserServer(host=HOST, port=port, label="streamgeo", verbose=False)
    server.gui.configure_theme(show_share_button=False, show_logo=False)
    server.gui.main_panel.dock_right()
    # Hiding the button leaves the handler, which would open a public tunnel for any client.
    server.request_share_url = lambda *_, **__: None
    sockets = server._websock_server

    # A browser lets any site open a socket to loopback, and viser does not ask which site it is.
    @sockets.on_client_connect
    async def refuse_other_sites(client: Any) -> None:
        connection = sockets._live_connections[client.client_id]
        origins = connection.request.headers.get_all("Origin")
        if any(urlsplit(origin).hostname not in _LOOPBACK for origin in origins):
            await connection.close(1008, "Open the viewer at its own address.")

    return server


def stop(server: Any) -> None:
    with _silence():
        server.stop()


@contextmanager
def _silence() -> Iterator[None]:
    console = rich.get_console()
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet
