"""The package's shape, and the corpora that earlier releases wrote."""

import ast
import json
import os
import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import mdm, refused, snapshot, with_lens_scaled

import mdmcorpus

ROOT = Path(__file__).resolve().parent.parent


def test_imports_point_up_the_list_in_the_manual():
    rows = re.findall(r"^\| (`\w+`.*?) \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE)
    layers = [name for row in rows for name in re.findall(r"`(\w+)`", row)]
    for file in (ROOT / "mdmcorpus").glob("*/**/*.py"):
        own = file.relative_to(ROOT / "mdmcorpus").parts[0]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mdmcorpus."):
                assert layers.index(node.module.split(".")[1]) <= layers.index(own), (file, node.module)


@pytest.mark.parametrize("kept", sorted((ROOT / "tests/corpora").iterdir()), ids=lambda path: path.name)
def test_a_corpus_of_every_released_format_opens_whole(kept):
    shutil.copytree(kept / "corpus", "corpus")
    session, expected = mdmcorpus.open_corpus()["kept"], json.loads((kept / "expected.json").read_text())
    summary = runpy.run_path(str(ROOT / "tools/keep_corpus.py"))["summary"]
    for name, columns in expected.items():
        found = summary(session.earlier_annotations() if name == "earlier annotations" else session.table(name))
        assert {column: found[column] for column in columns} == pytest.approx(columns), name
    assert set(session.state.values()) == {"done"}
    tables = snapshot("corpus/sessions", "*.parquet")
    assert mdm("label") == mdm("sync") == "kept: up to date, nothing to do\n"
    assert snapshot("corpus/sessions", "*.parquet") == tables
    assert set(session.state.values()) == {"done"}
    mdm("ingest", kept / "edited.eaf")
    assert list(session.table("annotations", where={"tier": "later"})["value"]) == ["edit"]
    mdm("export", "--parquet")
    assert len(pd.read_parquet("export/head_pose")) == expected["head_pose"]["rows"]


@pytest.fixture
def format_1():
    """A session of the first format. Its raw files are not there, so a step that ran again would fail."""
    shutil.copytree(ROOT / "tests/corpora/format-1/corpus", "corpus")
    return mdmcorpus.open_corpus()["kept"]


def test_reading_a_corpus_of_format_1_changes_nothing(format_1):
    before = snapshot("corpus")
    assert len(format_1.table("gaze")) and "up to date" in repr(format_1)
    mdm("export", "--parquet")
    assert snapshot("corpus") == before


def test_a_session_of_format_1_notices_another_lens_and_keeps_its_cap(format_1):
    mdm("label")
    assert "is missing" in refused("label", "--rig", with_lens_scaled("road", 1.02))
    assert (format_1.state["board"], format_1.state["cap"]) == ("stale", "done")


def test_a_board_of_format_1_that_may_have_seen_through_another_lens_counts_as_older(format_1):
    with_lens_scaled("road", 1.02)
    assert [step for step, state in format_1.state.items() if state != "done"] == ["cameras", "board"]
    assert format_1.state["board"] == "older" and len(format_1.table("board"))


def test_what_was_stale_in_format_1_stays_stale(format_1):
    decisions = json.loads((format_1.path / "decisions.json").read_text())
    (format_1.path / "decisions.json").write_text(json.dumps(decisions | {"claps": {"road": 1.0}}))
    before = format_1.state
    assert [step for step, state in before.items() if state == "stale"] == ["sync", "face", "head", "board", "gaze"]
    mdm("label", "--only", "cap")
    assert json.loads((format_1.path / "sync.json").read_text())["format"] == 2
    assert format_1.state == before


def test_a_kill_during_the_upgrade_loses_nothing(format_1, monkeypatch):
    calls = iter(range(99))

    def fsync(descriptor):
        if next(calls) > 6:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        refused("label")
    assert set(format_1.state.values()) == {"done"}
    assert "nothing to do" in mdm("label")
