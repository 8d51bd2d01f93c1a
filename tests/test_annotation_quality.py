"""Faults in annotations, agreement between annotators, and glances."""

from pathlib import Path

import numpy as np
import pandas as pd
import pympi
import pytest
from helpers import editing, ingested, mdm, numbered_video, refused
from sklearn.metrics import cohen_kappa_score

from mdmcorpus.analysis.glances import OFF_ROAD, frame_spans
from mdmcorpus.simulate.files import write_eaf


def test_validate_finds_each_kind_of_fault():
    numbered_video("s/cam.mp4", 150)
    eaf = pympi.Elan.Eaf()
    eaf.add_language("und")
    eaf.add_controlled_vocabulary("hands")
    eaf.add_cv_entry("hands", "e1", [("wheel", "und", None)])
    eaf.add_linguistic_type("hands", param_dict={"LINGUISTIC_TYPE_ID": "hands", "CONTROLLED_VOCABULARY_REF": "hands"})
    eaf.add_tier("Hands", "hands")
    for span in ((0, 2000, "wheel"), (1500, 2500, " wheel "), (2500, 3000, "weel"), (4000, 9000, "wheel")):
        eaf.add_annotation("Hands", *span)
    eaf.to_file("s/a.eaf")
    write_eaf(Path("s/second annotator.eaf"), [("Hands", 0, 2, "wheel")], None)
    ingested()
    assert refused("validate").splitlines() == [
        "s: the tier 'Hands' has values outside its vocabulary: 'weel' at 2.50 s. Correct them in ELAN",
        "s: the tier 'Hands' has overlaps: ' wheel ' at 1.50 s. Correct them in ELAN",
        "s: the tier 'Hands' has spans outside the recording: 'wheel' at 4.00 s. Correct them in ELAN",
    ]


def test_validate_finds_a_marker_that_the_head_contradicts(lab):
    assert mdm("validate") == "No problems found.\n"
    glances = lab.table("annotations", where={"tier": "Gaze_markers"})
    row = glances["value"].isin(["4", "8", "9", "13", "16", "18", "20", "21", "14"]).argmax()  # on the right
    glances.loc[row, "value"] = "17"  # the left window
    lab.add_tiers(glances, replace=True)
    mdm("label")
    [line] = refused("validate").splitlines()
    assert f"contradicts the markers '17' at {glances['start'][row]:.0f}"[:-1] in line and line.count(" at ") == 1


def test_agreement_of_two_annotators(raw):
    first = [("g", n, n + 0.8, value) for n, value in enumerate(["1", "1", "2", "2", "3", "3", "1"])]
    second = [("g", n + 0.1, n + 0.8, value) for n, value in enumerate(["marker 1", "2", "2", "2.0", "3"])]
    write_eaf(Path("s/a.eaf"), first, None)
    write_eaf(Path("s/b.eaf"), [*second, ("g", 5.6, 5.9, "3"), ("other", 0, 0.8, "1")], None)
    ingested()
    assert "60% of the longer" in mdm("agreement", "--tier", "G")
    row = pd.read_parquet("agreement.parquet").iloc[-1]
    assert (row["matched"], row["raw_agreement"], row["raw_agreement_with_unmatched"]) == (10 / 13, 4 / 5, 4 / 8)
    assert row["kappa"] == pytest.approx(cohen_kappa_score(list("11223"), list("12223")))
    assert row["kappa_with_unmatched"] == pytest.approx(cohen_kappa_score(list("1122331-"), list("12223--3")))
    mdm("agreement", "--tier", "g", "--overlap", 0.2)
    assert pd.read_parquet("agreement.parquet")["matched"][0] == 12 / 13
    assert "no session has two annotators" in refused("agreement", "--tier", "other")
    assert "Did you mean 'other'" in refused("agreement", "--tier", "g", "--tier", "othr")


def test_glances_from_a_tier():
    numbered_video("s/cam.mp4", 150)
    looks = [
        (0, 2, "Road"),
        (2, 3.5, "radio"),
        (3.5, 4.5, "mirror"),
        (4.5, 9, "road"),
        (9, 12, "radio"),
        (15, 16, "radio"),
    ]
    write_eaf(
        Path("s/a.eaf"), [("Activity", 0, 10, "a"), ("Activity", 10, 20, "b"), *(("Zone", *own) for own in looks)], None
    )
    write_eaf(Path("s/b.eaf"), [("Zone", 15.5, 16, "mirror")], None)
    ingested()
    assert "Source: the tier 'zone'" in mdm("glances", "--tier", "zone")
    rows = pd.read_parquet("glances.parquet").set_index(["activity", "zone"]).drop(columns=["driver", "source"])
    assert list(rows) == [
        "glances",
        "mean_s",
        "longest_s",
        "over_2_s",
        "total_s",
        "off_road_s",
        "unknown_share",
        "activity_s",
    ]
    np.testing.assert_allclose(rows.loc["a", "radio"], [2, 2.25, 3, 1, 4.5, 3.5, 0, 10])
    np.testing.assert_allclose(rows.loc["a", OFF_ROAD], [2, 2.75, 3, 2, 5.5, 3.5, 0, 10])
    np.testing.assert_allclose(rows.loc["b", "radio"], [1, 0.5, 0.5, 0, 0.5, 2.5, 0.75, 10])
    assert "Did you mean 'road'" in refused("glances", "--tier", "zone", "--road", "roads")


def test_frames_become_glances_only_where_a_zone_is_likely():
    shares = pd.DataFrame({"p_road": [0.9, 0.8, 0.4, np.nan, 0.1, 0.1], "p_other": [0.1, 0.2, 0.4, np.nan, 0.9, 0.9]})
    assert frame_spans(np.arange(6.0), shares).to_numpy().tolist() == [[0, 2, "road"], [4, 6, "other"]]


def test_glances_from_the_protocol_and_from_a_model(lab):
    with editing("rig/rig.toml") as rig:
        rig["zones"] = {"road": {"markers": rig["markers"]["windshield"], "margin": 0.15}}
    mdm("glances", "--zones", "rig")
    rows, glances = pd.read_parquet("glances.parquet"), lab.table("annotations", where={"tier": "Gaze_markers"})
    away = glances[glances["value"].astype(int) > 13]
    assert rows.query("zone == @OFF_ROAD")["total_s"].sum() == pytest.approx(
        (away["end"] - away["start"]).sum(), abs=1e-4
    )
    mdm("gaze", "train", "--model", "linear", "--inputs", "orientation", "--together")
    assert "estimates of the gaze model" in mdm("glances", "--model", "gaze.npz")
    rows = pd.read_parquet("glances.parquet")
    assert rows.query("zone == 'road'")["total_s"].sum() > 5 and rows.query("zone == @OFF_ROAD")["glances"].sum() >= 2
