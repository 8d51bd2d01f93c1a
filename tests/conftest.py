import shutil
from pathlib import Path

import hypothesis
import pandas as pd
import pytest
from helpers import mdm
from threadpoolctl import threadpool_limits

from mdmcorpus import open_corpus

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MDM_CORPUS", raising=False)
    threadpool_limits(1)  # the tests' small matrices gain nothing from threads


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "demo"
    return folder, mdm("demo", "--out", folder)


@pytest.fixture(scope="session")
def demo(demo_run):
    """The demo's folder, to read only."""
    return demo_run[0]


@pytest.fixture(scope="session")
def truth(demo):
    return {file.stem: pd.read_parquet(file) for file in (demo / "truth").iterdir()}


@pytest.fixture(scope="session")
def labelled(demo):
    return open_corpus(demo / "corpus")["demo"]


@pytest.fixture
def lab(demo):
    """A copy of the demo's `raw`, `rig` and `corpus` in the working folder. Gives its session."""
    for name in ("raw", "rig", "corpus"):
        shutil.copytree(demo / name, name)
    mdm("ingest", "raw/demo")
    return open_corpus()["demo"]


@pytest.fixture
def raw():
    """An empty raw session named `s`."""
    Path("s").mkdir()
    return Path("s")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("the reference recordings are not beside the checkout")
    return folder
