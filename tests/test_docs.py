"""The manual's examples run, in a copy of the demo's folder."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
from helpers import mdm
from test_rig import chessboards

from mdmcorpus.formats.image import write_image
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.settings.session import SessionSettings

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run(page, lab):
    names = {}
    for language, code in examples(page):
        if "chessboards/" in code:
            Path("chessboards").mkdir()
            for number, image in enumerate(chessboards(Lens.pinhole((640, 480), 380), 8)):
                write_image(Path(f"chessboards/{number}.png"), image)
        if language == "python":
            exec(code, names)
        elif language == "toml":
            SessionSettings.model_validate(tomllib.loads(code))
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("mdm ") and line != "mdm demo":  # the demo has made this folder
                mdm(*shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
        text = (page.parent / target).read_text(encoding="utf-8") if anchor else ""
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[.,']", "", heading.lower()).replace(" ", "-") for heading in headings)]


def test_generated_files_are_up_to_date(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    for path, text in runpy.run_path(str(ROOT / "tools/generate.py"))["generated"]().items():
        assert (ROOT / path).read_text(encoding="utf-8") == text, "run tools/generate.py"
