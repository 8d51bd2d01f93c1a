import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import editing, mdm, refused, stored

from mdmcorpus import open_corpus
from mdmcorpus.geometry.pose import Rotation, degrees_between, direction_of, pose_of
from mdmcorpus.simulate import Car, Drive, errors_against, write_session
from mdmcorpus.simulate.compare import paired, rotation_errors
from mdmcorpus.simulate.drive import CLAP, OUTSIDE_CLAP, Script
from mdmcorpus.simulate.files import write_eaf
from mdmcorpus.sync import ties


def head_errors(session, truth):
    return rotation_errors(*paired(session.table("head_pose"), truth["head_pose"], ["frame"], "x"))


def annotate(*annotations):
    write_eaf(Path("raw/demo/annotations.eaf"), annotations, None)
    return mdm("run", "raw/demo")


def test_the_slip_is_found_when_it_happens(labelled):
    before, after = labelled.table("cap_fits").itertuples()
    slip = Script(Car(), Drive()).slip_time
    assert slip - 0.3 < before.end < slip < after.start < slip + 0.3
    assert after.slip == pytest.approx(4, abs=0.2)


@pytest.mark.slow
def test_another_driver_shares_the_zero_and_moves_no_earlier_label(lab):
    before = lab.table("head_pose")
    truth = write_session(Path("other"), Car(), Drive(9, driver=2, glasses=True, slip=0, devices=("cap", "picoflex")))
    mdm("run", "other")
    other = open_corpus()["other"]
    errors, zero = head_errors(other, truth)
    assert degrees_between(zero, Rotation.identity()) < 1.2
    assert errors.max() < 0.4
    assert len(other.table("cap_fits")) == 1
    assert errors_against(other, truth).loc["eye position", "worst"] < 6
    pd.testing.assert_frame_equal(lab.table("head_pose"), before)

    mdm("reference", "other")
    assert "stale:   reference, head, gaze" in mdm("status", "demo")
    mdm("label")
    assert "that of other" in mdm("reference")
    posture = Rotation.from_euler("ZYX", Script(Car(), Drive(driver=2)).driver.posture, degrees=True)
    assert degrees_between(head_errors(other, truth)[1], posture.inv()) < 1.5


@pytest.mark.slow
def test_without_depth_the_method_and_its_doubt_are_recorded(lab, truth):
    shutil.rmtree("raw/demo/picoflex")
    mdm("ingest", "raw/demo", "--replace")
    mdm("label")
    head = lab.table("head_pose").dropna(subset="yaw")
    assert set(head["method"]) == {"mean_pose"}
    assert (head_errors(lab, truth)[0] < 3 * head["rotation_sd"]).all()
    assert errors_against(lab, truth).loc["eye position", "worst"] < 3e3 * head["position_sd"].min()
    with editing("raw/demo/session.toml") as settings:
        settings["driver"]["eye_offset"] = [0.185, 0, -0.03]
    mdm("run", "raw/demo")
    assert (lab.table("head_pose")["x"] - head["x"]).median() == pytest.approx(0.1, abs=0.002)


@pytest.mark.slow
def test_head_motion_corrects_a_depth_clock_that_was_tied_to_the_wrong_clap(lab, truth, monkeypatch):
    monkeypatch.setattr(
        ties,
        "main_clap",
        lambda island, right=ties.main_clap: right(island) + (island[0].track is not None) * (OUTSIDE_CLAP - CLAP),
    )
    (lab.path / "sync.json").unlink()
    mdm("sync")
    assert errors_against(lab, truth).loc["frame time", "worst"] > 1000
    mdm("label")
    assert errors_against(lab, truth).loc["frame time", "worst"] < 3


@pytest.mark.slow
def test_a_wrong_time_given_by_hand_is_kept_but_not_used_for_the_face(lab):
    mdm("sync", "demo", "--clap", "picoflex=0.2")
    assert "does not move in 'picoflex' when the cap does" in refused("label")
    assert lab.table("clocks", where={"device": "picoflex"})["method"][0] == "hand"
    assert set(lab.table("head_pose")["method"].dropna()) == {"mean_pose"}


@pytest.mark.slow
def test_a_bumped_camera_is_followed(lab):
    truth = write_session(Path("s"), Car(), Drive(6, slip=0, bump=1.5, devices=("cap",), sound=False))
    assert "bumped by 1.5 deg" in mdm("run", "s")
    session = open_corpus()["s"]
    assert session.table("cameras")["start"][1] == pytest.approx(3, abs=0.04)
    errors = head_errors(session, truth)[0]
    assert len(errors) == len(truth["head_pose"])
    assert errors.max() < 0.2


@pytest.mark.slow
def test_a_stabilised_camera_gives_no_head_pose(lab):
    write_session(Path("s"), Car(size=(640, 360)), Drive(6, slip=0, stabilised=True, devices=("cap",), sound=False))
    assert "stabilisation" in refused("run", "s")
    session = open_corpus()["s"]
    assert session.table("cameras")["qw"].isna().all()
    assert session.table("head_pose").empty


@pytest.mark.slow
def test_marker_values_match_in_any_spelling_and_an_edit_tracks_nothing_again(lab):
    cap = stored(lab).file("cap_pose")
    values = ["14", " 14 ", "14.0", "Marker 14", "#014", "41", "1.4", ""]
    text = annotate(*(("gaze_MARKERS", 1 + n, 1.5 + n, value) for n, value in enumerate(values)))
    assert "'41' at 6.00 s, '1.4' at 7.00 s, '' at 8.00 s" in text
    assert lab.table("gaze").groupby("glance")["target"].first().tolist() == ["14"] * 5
    assert stored(lab).file("cap_pose") == cap


@pytest.mark.slow
def test_frames_with_two_targets_have_none(lab):
    assert "two targets" in annotate(
        ("Gaze_markers", 1, 2, "3"), ("Gaze_markers", 1.5, 3, "4"), ("Gaze_markers", 2.5, 3, "4")
    )
    gaze = lab.table("gaze")
    assert gaze["frame"].is_unique
    assert not gaze["t"].between(1.5, 2).any()


@pytest.mark.slow
def test_tiers_and_activities_can_be_mapped_and_speed_fills_in(lab):
    with editing("raw/demo/session.toml") as settings:
        settings |= {"tiers": {"markers": "Blick"}, "activities": {"Radio": 6}}
    annotate(("Blick", 1, 15, "5"), ("Activity", 1, 2, "radio"), ("Activity", 3, 4, "lunch"))
    gaze = lab.table("gaze").set_index("t")
    assert gaze.loc[1:1.9, ["protocol_step", "driving"]].drop_duplicates().values.tolist() == [[6, True]]
    assert gaze.loc[3:4, "protocol_step"].isna().all()
    assert not gaze.loc[3:4, "driving"].any()
    assert gaze.loc[13:, "driving"].all()
    for name in ("can.asc", "vehicle.dbc"):
        Path("raw/demo/dewetron", name).unlink()
    mdm("ingest", "raw/demo", "--replace")
    mdm("label")
    assert lab.table("gaze", start=3)["driving"].isna().all()


@pytest.mark.slow
def test_a_road_target_gets_a_direction_only_where_it_has_a_pixel(lab):
    target, first, last = np.array([12.0, -3, 1]), lab.frame_at("road", 2), lab.frame_at("road", 2.5)
    seen = pose_of(lab.table("cameras", where={"stream": "road"}).iloc[0]).inv().apply(target)
    u, v = Car().lenses["road"].project(seen)
    rows = [f"{frame};{u:.2f};{v:.2f};{np.linalg.norm(seen):.2f}".replace(".", ",") for frame in (first, last)]
    Path("raw/demo/road_targets.csv").write_text("\n".join(["Frame;U;V;Distance (m)", *rows]))
    annotate(("Gaze_road", 2, 3, " café sign "))
    gaze = lab.table("gaze").merge(lab.table("head_pose", ["frame", "x", "y", "z"]))
    assert set(gaze["target"]) == {"café sign"}
    assert gaze["azimuth"][gaze["t"] > 2.6].isna().all()
    known = gaze[gaze["t"] < 2.5]
    np.testing.assert_allclose(
        known[["azimuth", "elevation"]].T, direction_of(target - known[["x", "y", "z"]].to_numpy()), atol=0.02
    )
    np.testing.assert_allclose(known["road_u"], u, atol=0.01)


def test_the_board_s_pixel_is_where_the_road_camera_shows_it(labelled):
    row = labelled.table("gaze", where={"source": "board"}).iloc[20]
    script = Script(Car(), Drive())
    wanted = Car().lenses["road"].project(script.cabin_from_camera("road", 0).inv().apply(script.board(row.t)))
    np.testing.assert_allclose([row.road_u, row.road_v], wanted, atol=0.5)


@pytest.mark.parametrize(
    ("devices", "tables"),
    [(["dewetron"], []), (["road"], ["cameras"]), (["back"], ["cap_pose", "cameras", "head_pose"])],
)
def test_a_session_with_only_some_devices_gets_what_they_allow(lab, devices, tables):
    for device in devices:
        shutil.copytree(f"raw/demo/{device}", f"s/{device}")
    assert "skipped" in mdm("run", "s")
    assert [
        name for name in ("cap_pose", "cameras", "head_pose", "gaze") if len(open_corpus()["s"].table(name))
    ] == tables
