import os
import shutil
from pathlib import Path

import hypothesis
import pandas as pd
import pytest
from filelock import FileLock
from helpers import mdm
from threadpoolctl import threadpool_limits

from mdmcorpus import open_corpus

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


def copy_or_link(source, target):
    """The demo's depth frames are most of its files, and no test changes one."""
    is_frame = Path(source).parent.name in ("depth", "gray")
    return os.link(source, target) if is_frame else shutil.copy2(source, target)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MDM_CORPUS", raising=False)
    threadpool_limits(1)  # the tests' small matrices gain nothing from threads


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The demo's folder, and what it printed. Workers that run side by side make it once, and each gets a copy."""
    temporary = tmp_path_factory.getbasetemp()
    made = (temporary.parent if "PYTEST_XDIST_WORKER" in os.environ else temporary) / "made"
    with FileLock(made.with_suffix(".lock")):
        if not (made / "printed.txt").exists():
            (made / "printed.txt").write_text(mdm("demo", "--out", made), encoding="utf-8")
    return shutil.copytree(made, temporary / "demo", copy_function=copy_or_link), (made / "printed.txt").read_text(
        encoding="utf-8"
    )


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
        shutil.copytree(demo / name, name, copy_function=copy_or_link)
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
