"""An edit remakes what rests on it and nothing else, and all other tables stay readable meanwhile."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pympi
import pytest
from helpers import editing, mdm, numbered_video, refused, remaking, run, stored, with_lens_scaled

from mdmcorpus import MdmError, open_corpus
from mdmcorpus.formats.lens import opencv_yaml
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.ingest import step as ingest_step
from mdmcorpus.simulate import Car
from mdmcorpus.simulate.files import write_eaf
from mdmcorpus.store.durable import file_digest
from mdmcorpus.store.tables import TABLES

RAW = Path("raw/demo")


def append(name, text):
    with (RAW / name).open("a") as file:
        file.write(text)


def replace_text(name, old, new):
    text = (RAW / name).read_text()
    assert old in text
    (RAW / name).write_text(text.replace(old, new))


def set_key(section, key, value):
    with editing(RAW / "session.toml") as settings:
        settings.setdefault(section, {})[key] = value


def add_to_tier(tier, start, end, value):
    eaf = pympi.Elan.Eaf(str(RAW / "annotations.eaf"))
    if tier not in eaf.tiers:
        eaf.add_tier(tier)
    eaf.add_annotation(tier, start, end, value)
    eaf.to_file(str(RAW / "annotations.eaf"))


def write_log(name, seconds):
    (RAW / name).parent.mkdir(exist_ok=True)
    (RAW / name).write_text("time,pulse\n" + "".join(f"{t},70\n" for t in range(seconds + 1)))


def unreadable(session):
    return set(TABLES) - set(session.tables)


ELAN = {"statements", "elan_links", "annotations", "vocabularies", "board", "gaze"}
SIGNALS = {"can", "vehicle"}  # gaze reads the speed only for frames without a protocol step
# Each edit, the tables that are refused until it is ingested, and the steps after ingest that it costs.
EDITS = {
    "a comment": (lambda: append("session.toml", "# checked\n"), set(), set()),
    "the driver's age": (lambda: set_key("driver", "age", 31), {"drivers"}, set()),
    "a protocol step": (lambda: set_key("activities", "lunch", 7), {"gaze"}, {"gaze"}),
    "another tier": (lambda: add_to_tier("Phone", 1000, 2000, "in hand"), ELAN, {"annotate"}),
    "a glance": (lambda: add_to_tier("Gaze_markers", 500, 900, "3"), ELAN, {"annotate", "gaze"}),
    "a board span": (lambda: add_to_tier("Continuous_gaze", 500, 900, ""), ELAN, {"annotate", "board", "gaze"}),
    "another signal's name": (lambda: replace_text("dewetron/vehicle.dbc", "Brake", "Bremse"), SIGNALS, set()),
    "a table beside the CAN log": (lambda: write_log("dewetron/pulse.csv", 10), set(), set()),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_costs_only_what_rests_on_it(lab, name):
    edit, refused_tables, steps = EDITS[name]
    edit()
    assert unreadable(lab) == refused_tables
    assert lab.image("back", 0).shape == (540, 960, 3)
    assert lab.table("frames")["t"].notna().all()
    with remaking(lab) as remade:
        mdm("run", RAW)
    assert remade == {"ingest", *steps}
    assert not unreadable(lab)


def test_a_line_more_in_the_road_targets_costs_only_gaze(lab):
    (RAW / "road_targets.csv").write_text("frame,u,v\n10,400,200\n")
    mdm("ingest", RAW)
    head = lab.table("head_pose")
    append("road_targets.csv", "11,401,200\n")
    assert unreadable(lab) == {"road_pixels", "gaze"}
    with pytest.raises(MdmError, match=r"road_targets\.csv has changed\. Run: mdm ingest"):
        lab.table("gaze")
    pd.testing.assert_frame_equal(lab.table("head_pose"), head)
    assert "stale:   ingest, gaze" in mdm("status")
    assert "left out, as out of date: gaze." in mdm("export", "--parquet")
    assert len(pd.read_parquet("export/head_pose")) == len(head)
    with remaking(lab) as remade:
        mdm("ingest", RAW)
    assert remade == {"ingest", "gaze"}


def test_a_new_logger_waits_for_sync_and_moves_no_other_clock(lab):
    frames = lab.table("frames")
    write_log("wristband/pulse.csv", 10)
    mdm("ingest", RAW)
    assert not unreadable(lab)
    assert "to do:   sync" in mdm("status")
    pd.testing.assert_frame_equal(lab.table("frames"), frames)
    with remaking(lab) as remade:
        assert "--clap wristband=" in refused("label")
    assert remade == {"sync"}


def test_a_log_that_outlasts_its_device_s_clock_has_no_times_there_until_sync(lab):
    sound_end = lab.devices.set_index("device")["seconds"]["dewetron"]
    write_log("dewetron/pulse.csv", 30)
    mdm("ingest", RAW)
    pulse = lab.table("can", where={"signal": "pulse"})
    assert pulse["t"].notna().tolist() == (pulse["device_t"] < sound_end).tolist()
    assert {"head_pose", "clocks"} <= set(lab.tables)
    mdm("sync")
    assert lab.table("can", where={"signal": "pulse"})["t"].notna().all()


def test_a_replaced_video_leaves_the_other_cameras_and_the_cap_readable(lab):
    shutil.copyfile(RAW / "road/GH010007.MP4", RAW / "face/GH010007.MP4")
    with pytest.raises(MdmError, match="has changed"):
        lab.image("face", 0)
    assert lab.image("back", 0).any()
    assert {"cap_pose", "can", "annotations"} <= set(lab.tables)
    assert {"frames", "clocks", "cameras", "head_pose"} <= unreadable(lab)


def test_a_corrected_clock_costs_only_the_steps_that_read_that_clock(lab):
    clap = lab.table("claps", where={"device": "road"})["device_t"][0]
    mdm("sync", "demo", "--clap", f"road={clap + 0.1}")
    assert unreadable(lab) == {"board", "gaze"}
    with remaking(lab) as remade:
        mdm("label")
    assert remade == {"board", "gaze"}


def test_a_clock_that_rests_on_elan_s_offset_is_withheld_once_that_changes(raw):
    def link(origin):
        eaf = pympi.Elan.Eaf()
        for name, milliseconds in (("back", 500), ("face", origin)):
            eaf.add_linked_file(f"file:///{name}.mp4", mimetype="video/mp4", time_origin=milliseconds)
        eaf.to_file(str(raw / "a.eaf"))

    for name in ("back", "face"):
        numbered_video(raw / f"{name}.mp4", 30)
    link(200)
    mdm("run", raw)
    link(100)
    session = open_corpus()["s"]
    assert session.table("frames", where={"stream": "face"})["t"].isna().all()
    mdm("run", raw)
    assert session.table("frames", where={"stream": "face"})["t"][0] == pytest.approx(0.4)


def test_a_rig_that_differs_only_in_its_zones_and_last_digits_costs_nothing(lab):
    shutil.copytree("corpus/rigs/1", "corpus/rigs/2")
    record = json.loads(Path("corpus/rigs/2/rig.json").read_text())
    record["facts"] |= {"number": 2, "source": "another"}
    record["facts"]["settings"]["zones"] = {}
    tags = Path("corpus/rigs/2", record["folder"], "rig_tags.parquet")
    pd.read_parquet(tags).eval("x = x + 1e-13").to_parquet(tags)
    record["tables"]["rig_tags"], record["sizes"]["rig_tags"] = file_digest(tags), tags.stat().st_size
    Path("corpus/rigs/2/rig.json").write_text(json.dumps(record))
    with remaking(lab) as remade:
        mdm("label", "--rig", 2)
    assert remade == {"rig"}


def test_another_lens_remakes_the_steps_that_looked_through_it(lab):
    distance = lab.table("board")["z"].median()
    with remaking(lab) as remade:
        mdm("label", "--rig", with_lens_scaled("road", 1.02))
    assert remade == {"rig", "cameras", "board", "gaze"}
    assert lab.table("board")["z"].median() / distance == pytest.approx(1.02, abs=0.003)


@pytest.mark.slow
def test_a_corrected_lens_file_gives_the_labels_of_a_fresh_corpus(lab):
    lens = Car().lenses["road"]
    with editing("rig/rig.toml") as rig:
        rig["cameras"]["road"] = {"file": "road.yaml", "readout": lens.readout}
    for scale in (1.02, 1):
        Path("rig/road.yaml").write_text(opencv_yaml(replace(lens, fx=scale * lens.fx, fy=scale * lens.fy)))
        mdm("calibrate", "rig")
    wanted = lab.table("board")["z"]
    run("label", "--rig", 2)
    assert (lab.table("board")["z"] / wanted).median() == pytest.approx(1.02, abs=0.003)
    mdm("label", "--rig", 3)
    pd.testing.assert_series_equal(lab.table("board")["z"], wanted, rtol=1e-4)


def test_tables_by_an_older_version_are_served_named_and_remade(lab, monkeypatch):
    wanted = lab.table("head_pose")
    mdm("export", "--parquet")
    assert "older version" not in Path("export/README.md").read_text()
    monkeypatch.setitem(STEPS, "head", replace(STEPS["head"], version=STEPS["head"].version + 1))

    session = open_corpus()["demo"]
    pd.testing.assert_frame_equal(session.table("head_pose"), wanted)
    assert session.state["head"] == "older"
    status = mdm("status")
    assert "older:   head" in status and "made the tables head_pose." in status and "next:    mdm label demo" in status
    mdm("export", "--parquet")
    assert len(pd.read_parquet("export/head_pose")) == len(wanted)
    card = Path("export/README.md").read_text()
    assert "| `head_pose` | head | demo |\n| `gaze` | head | demo |" in card
    with remaking(lab) as remade:
        mdm("ingest", RAW)
    assert not remade

    with remaking(lab) as remade:
        mdm("label")
    assert remade == {"head"}  # which gave the same poses, so gaze stands
    mdm("export", "--parquet")
    assert "older version" not in mdm("status") + Path("export/README.md").read_text()


@pytest.mark.slow
def test_an_older_calibration_is_named_until_a_new_rig_takes_its_place(lab, monkeypatch):
    monkeypatch.setattr("mdmcorpus.graph.steps.CALIBRATION_VERSION", 2)
    assert "older version of mdm calibrated" in mdm("status")
    mdm("export", "--parquet")
    assert "| `markers` | rig | demo |" in Path("export/README.md").read_text()
    assert "calibrated as rig 2" in mdm("calibrate", "rig")
    mdm("label", "--rig", 2)
    assert "older version" not in mdm("status")


def test_an_input_that_this_release_does_not_know_leaves_its_table_readable_until_something_changes(lab):
    record = json.loads((lab.path / "gaze.json").read_text())
    (lab.path / "gaze.json").write_text(json.dumps(record | {"inputs": {"retired:source": "0"}}))
    assert "gaze" in lab.tables
    write_eaf(RAW / "more.eaf", [("Phone", 1, 2, "in hand")], None)
    with remaking(lab) as remade:
        mdm("ingest", RAW)
    assert "gaze" in remade
    assert stored(lab).is_current("gaze")


def test_ingest_reads_again_only_the_kinds_of_file_that_changed(lab, monkeypatch):
    def fails(*arguments):
        raise AssertionError("read again")

    tables, notes = {name: lab.table(name) for name in ("frames", "audio", "can")}, stored(lab).record("ingest").notes
    with monkeypatch.context() as patch:
        patch.setattr(ingest_step, "index_media", fails)
        with monkeypatch.context() as inner:
            inner.setattr(ingest_step, "ingest_can", fails)
            set_key("driver", "age", 31)
            mdm("ingest", RAW)
        assert stored(lab).record("ingest").notes == notes
        for name, rows in tables.items():
            pd.testing.assert_frame_equal(lab.table(name), rows)
        replace_text("dewetron/vehicle.dbc", "Brake", "Bremse")
        mdm("ingest", RAW)
    mdm("ingest", RAW, "--corpus", "fresh")
    fresh = open_corpus("fresh")["demo"]
    pd.testing.assert_frame_equal(lab.table("files"), fresh.table("files"))
    assert "Bremse" in set(lab.table("can")["signal"])
