import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mdm, refused, snapshot, stored

from mdmcorpus import MdmError, open_corpus
from mdmcorpus.simulate import errors_against

INTERFACE = "clocks frames audio annotations can cap_pose markers cameras head_pose gaze"


def test_the_demo_says_that_it_is_simulated_and_suggests_a_query_that_works(demo_run, capsys):
    text = demo_run[1]
    assert "simulated" in text.splitlines()[0]
    assert "gaze at marker" in text
    exec("\n".join(line.strip() for line in text.split("Try this in Python:")[1].splitlines()))
    assert "board" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("label", "median", "most", "worst"),
    [
        ("frame time", 1, 2, 2),
        ("marker position", 1, 2, 2),
        ("camera rotation", 0.1, 0.3, 0.3),
        ("camera position", 1, 4, 4),
        ("cap rotation", 0.04, 0.1, 0.3),
        ("head rotation", 0.15, 0.4, 1),
        ("eye position", 5, 5, 8),
        ("gaze at marker", 0.3, 0.5, 1),
        ("gaze at board", 0.1, 0.2, 0.5),
    ],
)
def test_labels_match_the_truth(labelled, truth, label, median, most, worst):
    errors = errors_against(labelled, truth).loc[label]
    assert errors["median"] < median
    assert errors["95%"] < most
    assert errors["worst"] < worst
    assert errors["labelled %"] > 90


@pytest.mark.parametrize("table", INTERFACE.split())
def test_pandas_reads_from_the_export_what_the_corpus_holds(demo, table):
    exported = pd.read_parquet(demo / "export" / table)
    assert len(exported)
    stored = open_corpus(demo / "corpus").table(table)
    pd.testing.assert_frame_equal(exported.astype(stored.dtypes), stored)


def test_annotations_and_can_are_on_the_session_clock(labelled, truth):
    ours, true = (rows.sort_values(["tier", "start"]) for rows in (labelled.table("annotations"), truth["annotations"]))
    assert list(ours["value"]) == list(true["value"])
    np.testing.assert_allclose(ours[["start", "end"]], true[["start", "end"]], atol=0.002)
    speed = labelled.table("vehicle", where={"signal": "speed"})
    assert 0 < speed["t"][speed["value"] > 0].min() - true.set_index("value").loc["driving: markers", "start"] < 0.1


def test_running_again_does_nothing_and_says_so(lab):
    mdm("run", "raw/demo", "--rig", "rig")
    before = snapshot(".")
    text = mdm("run", "raw/demo", "--rig", "rig")
    assert "demo: up to date, nothing to do" in text
    assert "the export is up to date" in text
    assert snapshot(".") == before


def test_status_leads_from_one_step_to_the_next(demo):
    mdm("ingest", demo / "raw/demo")
    assert "next:    mdm sync demo" in mdm("status")
    mdm("export", "--parquet")
    assert pd.read_parquet("export/frames").groupby("stream")["t"].count().astype(bool).to_dict()["road"] is False
    mdm("sync")
    assert "mdm calibrate RIG" in mdm("status")
    assert "mdm calibrate RIG" in refused("label")
    mdm("export", "--parquet")
    assert pd.read_parquet("export/frames")["t"].notna().all()


@pytest.mark.slow
def test_a_corrected_clock_makes_later_steps_stale_but_costs_no_tracking(lab):
    cap, clap = stored(lab).file("cap_pose"), lab.table("claps", where={"device": "face"}).iloc[0]
    mdm("export", "--parquet")
    mdm("sync", "demo", "--clap", f"face={clap.device_t + 0.1}")
    assert "stale:   board, gaze" in mdm("status")
    with pytest.raises(MdmError, match=r"out of date\. Run: mdm label demo"):
        lab.table("gaze")
    assert "left out" in mdm("export", "--parquet")
    assert not list(Path("export/gaze").iterdir())
    before = lab.table("annotations")["start"]
    mdm("label")
    assert stored(lab).file("cap_pose") == cap
    assert len(lab.table("gaze"))
    mdm("sync", "demo", "--clap", "face=auto")
    np.testing.assert_allclose(lab.table("annotations")["start"] - before, 0.1, atol=0.002)


def test_the_training_table_pairs_head_pose_with_gaze(demo, labelled):
    mdm("export", "--training", "--corpus", demo / "corpus")
    rows = pd.read_parquet("export/training")
    assert len(rows) == labelled.table("gaze")["azimuth"].count()
    assert set(rows["driver"]) == {"driver0"}
    assert rows.groupby("protocol_step")["driving"].agg(set).to_dict() == {1: {False}, 2: {False}, 3: {True}}
    assert rows["yaw"].corr(rows["azimuth"]) > 0.95


def test_the_corpus_is_named_by_option_then_environment(demo, monkeypatch):
    assert "is not a corpus" in refused("status")
    assert "demo" in mdm("--corpus", demo / "corpus", "status")
    monkeypatch.setenv("MDM_CORPUS", str(demo / "corpus"))
    assert "demo" in mdm("status")
    assert "elsewhere: is not a corpus" in refused("status", "--corpus", "elsewhere")
    assert "Did you mean 'demo'" in refused("sync", "demoo")


def test_opening_a_corpus_loads_no_solver_or_decoder(demo):
    code = "import sys, mdmcorpus; mdmcorpus.open_corpus(sys.argv[1]).select('gaze', {}); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, demo / "corpus"], capture_output=True, text=True, check=True)
    assert not set(run.stdout.split()) & {"scipy", "numba", "cv2", "av", "matplotlib"}


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mdmcorpus", "--help"], capture_output=True, text=True
    )
    assert "ingest" in run.stdout
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert not imported & {"numpy", "pandas", "pyarrow", "cv2", "av", "numba", "pydantic"}
