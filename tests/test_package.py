"""The package's shape, and the corpora that earlier releases wrote."""

import ast
import json
import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import mdm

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
    assert "stale" not in mdm("status")
    mdm("ingest", kept / "edited.eaf")
    assert list(session.table("annotations", where={"tier": "later"})["value"]) == ["edit"]
    mdm("export", "--parquet")
    assert len(pd.read_parquet("export/head_pose")) == expected["head_pose"]["rows"]
