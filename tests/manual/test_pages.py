"""The code in the README and in docs/ runs as it is printed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from streamgeo import ops
from streamgeo.cli.entry import execute
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch, sdk):
    """In order: `python` blocks, `streamgeo` commands, and `toml` blocks that name their file."""
    shutil.copytree(ROOT / "recordings", tmp_path / "recordings")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = page.read_text(), {"__name__": "page"}
    for block in BLOCK.finditer(text):
        marked, language, code = block.groups()
        if marked:
            continue
        if re.search(r"viewer|matplotlib|ops\.view", code) and language == "python":
            sdk("viser"), sdk("matplotlib")
        if re.search(r"save_bag|log_rerun", code):
            sdk("mcap"), sdk("rerun")
        if language == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(3))
            exec(compile(lines_before + code, page, "exec"), names)
        elif language == "toml" and (name := re.match(r"# (\S+\.toml)\n", code)):
            Path(name[1]).write_text(code)
        elif language == "sh":
            for command in re.findall(r"^streamgeo (.*)", code, re.MULTILINE):
                assert execute(shlex.split(command, comments=True)) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists(), target


def test_every_operator_is_listed():
    listed = re.findall(
        r"(?:^\| |\[)`(\w+)\(", (ROOT / "docs/operators.md").read_text(), re.MULTILINE
    )
    assert set(listed) == set(ops.__all__)
