"""Draw the README's, the viewer's and the tutorials' pictures, all from simulated data.

PYTHONPATH=. python docs/pictures.py [overview] [viewer] [tutorials]
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import reactivex

import streamgeo as sg
from streamgeo import ops
from streamgeo.cli.chain import choose_chain
from streamgeo.cli.demo import run_demo

DOCS = Path(__file__).parent.absolute()


def overview():
    """Tracked obstacles beside a whole depth frame, raw and denoised: the demo's picture."""
    run_demo(DOCS / "overview.png", overwrite=True, device="cpu", as_json=False)


def viewer():
    from tests.viewer import browser

    chain = choose_chain(objects=True, lidar=True)
    with tempfile.TemporaryDirectory() as folder, sg.viewer.Viewer(port=0, quiet=True) as shown:
        path = Path(folder, "street.zarr")
        sg.run(reactivex.from_iterable(sg.sim.traffic(12)).pipe(ops.record(path)))
        sg.run(sg.replay(path).pipe(chain))  # So that the stage times hold no compiling.
        with browser.opened(shown.url, 1200, 760) as page:
            page.add_style_tag(content=".mantine-Notifications-root { display: none }")
            with sg.play(path, 0.3).pipe(chain, ops.view(shown)).subscribe():
                page.get_by_text("position 11 of").wait_for()
                page.mouse.move(440, 380)
                page.mouse.wheel(0, -1000)
                page.wait_for_timeout(3000)
                page.screenshot(path=DOCS / "viewer.png")


def tutorials():
    """Run all of each tutorial's code, even what is too slow for the tests. It saves a picture."""
    for page in sorted(DOCS.glob("tutorial-*.md")):
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec("\n".join(blocks), {"__name__": "tutorial"})
            [picture] = Path().glob("*.png")
            shutil.copy(picture, page.with_suffix(".png"))


if __name__ == "__main__":
    for draw in (overview, viewer, tutorials):
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            draw()
