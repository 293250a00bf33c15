"""A viser server that only the holder of its token can reach, and that prints nothing."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import rich

from streamgeo.core.errors import MissingExtraError
from streamgeo.core.extras import import_extra

HOST = "127.0.0.1"

# viser keeps the last picture when its server goes, which would pass for a still scene. The page
# asks by itself, since a process that is killed cannot say goodbye. Sliders lose their number
# boxes, which the server would rewrite under the user's fingers.
_ADDITIONS = b"""
<style>.mantine-Slider-root + .mantine-NumberInput-root { display: none }</style>
<script>
{
  const banner = document.createElement("div");
  banner.role = "alert";
  banner.textContent = "Disconnected: streamgeo has stopped or cannot be reached. " +
    "This is the last picture that it sent.";
  banner.style = "position:fixed;inset:0 0 auto;z-index:9999;padding:12px;text-align:center;" +
    "font:600 15px sans-serif;color:white;background:#b3261e";
  const ask = () => fetch("alive", {cache: "no-store", signal: AbortSignal.timeout(10000)})
    .then(answer => answer.ok, () => false)
    .then(isAlive => {
      isAlive ? banner.remove() : document.body.append(banner);
      setTimeout(ask, 1000);
    });
  ask();
}
</script>
"""

_starting = threading.Lock()


def start(port: int) -> tuple[Any, str]:
    """Start a server on loopback. Returns it, and its address with a new random token."""
    viser: Any = import_extra("viser", extra="viewer")
    sockets: Any = import_extra("websockets.asyncio.server", extra="viewer")
    token, guarded = secrets.token_hex(24), threading.Event()

    # viser has no hook ahead of the handshake, so the check goes in as it starts to listen.
    def serve_guarded(handler: Any, *args: Any, **options: Any) -> Any:
        if handler.__module__.startswith("viser."):
            options["process_request"] = partial(_admit, token, options["process_request"])
            guarded.set()
        return serve(handler, *args, **options)

    with _starting:
        serve = sockets.serve
        with _silence(), patch.object(sockets, "serve", serve_guarded):
            server = viser.ViserServer(host=HOST, port=port, label="streamgeo", verbose=False)
    if not guarded.is_set():
        stop(server)
        raise MissingExtraError(
            f"viser {viser.__version__} cannot be guarded by a token. Install the version that "
            'streamgeo asks for: pip install "streamgeo[viewer]"'
        )
    server.gui.configure_theme(show_share_button=False, show_logo=False)
    server.gui.main_panel.dock_right()
    # Hiding the button leaves the handler, which would open a public tunnel for any client.
    server.request_share_url = lambda *_, **__: None
    return server, f"http://{HOST}:{server.get_port()}/?token={token}"


def _admit(token: str, serve_file: Callable[..., Any], connection: Any, request: Any) -> Any:
    """Answer a request for the page or its websocket, if its address carries the token.

    The page opens its websocket at its own path, so it is served under /TOKEN/. A cookie would go
    to every other port of 127.0.0.1 too, and so to other users' servers.
    """
    path, _, query = request.path.partition("?")
    folder, _, rest = path.removeprefix("/").partition("/")
    given = folder or query.removeprefix("token=").partition("&")[0]
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        return connection.respond(
            HTTPStatus.FORBIDDEN, "Open the address that streamgeo printed, with its token.\n"
        )
    if rest == "alive":
        return connection.respond(HTTPStatus.OK, "")
    if folder and not rest and "Upgrade" not in request.headers:
        return _page(serve_file, connection, request)
    if folder or "Upgrade" in request.headers:
        return serve_file(connection, replace(request, path=f"/{rest}"))
    response = connection.respond(HTTPStatus.FOUND, "")
    response.headers["Location"] = f"/{token}/"
    return response


def _page(serve_file: Callable[..., Any], connection: Any, request: Any) -> Any:
    """Answer with viser's page, uncompressed, and our additions."""
    response = serve_file(connection, replace(request, path="/", headers=type(request.headers)()))
    response.body += _ADDITIONS
    del response.headers["Content-Length"]
    response.headers["Content-Length"] = str(len(response.body))
    return response


def stop(server: Any) -> None:
    """Stop a server without printing."""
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
