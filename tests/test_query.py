import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdmcorpus import MdmError, open_corpus
from mdmcorpus.geometry.pose import degrees_between, pose_of
from mdmcorpus.simulate import Car, Drive
from mdmcorpus.simulate.drive import CLAP, Script

times = st.floats(-2, 18)


@given(start=times, end=times, name=st.sampled_from(["frames", "can", "head_pose"]))
def test_a_time_filter_equals_filtering_in_pandas(labelled, start, end, name):
    rows = labelled.table(name)
    wanted = rows[(rows["t"] >= start) & (rows["t"] < end)].reset_index(drop=True)
    pd.testing.assert_frame_equal(labelled.table(name, start=start, end=end), wanted, check_dtype=False)


def test_filters_on_spans_columns_values_and_sessions(demo):
    corpus = open_corpus(demo / "corpus")
    rows = corpus.table("annotations", ["value"], sessions="demo", start=4, end=4.1, where={"tier": ["Activity"]})
    assert rows.to_dict("list") == {"session": ["demo"], "value": ["parked: board"]}
    assert corpus.get("other") is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.table("headpose"), "Did you mean 'head_pose'"),
        (lambda s: s.table("gaze", ["azimut"]), "Did you mean 'azimuth'"),
        (lambda s: s.table("markers", start=1), "has none"),
        (lambda s: s.align("gaze", on="roof"), "Choose from: back"),
        (lambda s: s.align("gaze", on="face", method="linear"), "interpolate"),
        (lambda s: s.select("gaze", {"Activty": "*"}), "Did you mean 'Activity'"),
        (lambda s: s.image("back", 10**6), "Its frames are 0 to"),
        (lambda s: s.image("back", t=99), "no frame at 99"),
        (lambda s: s.points("back", 0), "picoflex"),
    ],
)
def test_wrong_arguments_name_the_right_ones(labelled, call, message):
    with pytest.raises(MdmError, match=message):
        call(labelled)


def test_interpolation_follows_the_true_motion_and_leaves_gaps_null(labelled):
    script = Script(Car(), Drive())
    rows = labelled.align(["head_pose", "can", "annotations"], on="picoflex", method="interpolate")
    assert len(rows) == len(labelled.table("frames", where={"stream": "picoflex"}))
    assert rows["head_pose.qw"][(rows["t"] < 0) | ((rows["t"] - script.slip_time).abs() < 0.15)].isna().all()
    head = rows.rename(columns=lambda name: name.removeprefix("head_pose.")).dropna(subset="qw")
    errors = degrees_between(pose_of(head).rotation, script.cabin_from_head(head["t"].to_numpy()).rotation)
    assert len(head) > 0.9 * len(rows)
    assert np.percentile(errors, 95) < 0.6
    np.testing.assert_allclose(head["yaw"], pose_of(head).rotation.as_euler("ZYX", degrees=True)[:, 0])
    known = rows.dropna(subset="can.Speed")
    np.testing.assert_allclose(known["can.Speed"], script.signals(known["t"].to_numpy())["Speed"], atol=0.1)
    assert set(rows["annotations.Activity"][rows["t"].between(4, 5)]) == {"parked: board"}


@pytest.mark.parametrize(("method", "direction"), [("nearest", "nearest"), ("previous", "backward")])
def test_nearest_and_previous_equal_merge_asof(labelled, method, direction):
    rows = labelled.align("head_pose", on="face", method=method, tolerance=0.01)
    wanted = pd.merge_asof(rows[["t"]], labelled.table("head_pose"), on="t", direction=direction, tolerance=0.01)
    np.testing.assert_array_equal(rows["head_pose.yaw"], wanted["yaw"])


def test_aligning_a_table_on_its_own_stream_changes_nothing(labelled):
    rows = labelled.align("cap_pose", on="back", method="interpolate")
    np.testing.assert_allclose(rows["cap_pose.qw"], labelled.table("cap_pose")["qw"])


def test_select_gives_the_rows_inside_all_the_named_annotations(demo, labelled):
    glance = labelled.table("annotations", where={"tier": "Gaze_markers"}).iloc[-1]
    rows = labelled.select("head_pose", {"activity": "DRIVING*", "gaze markers": int(glance.value)})
    assert set(labelled.table("head_pose", start=glance.start, end=glance.end)["frame"]) <= set(rows["frame"])
    assert set(labelled.table("gaze").set_index("frame").loc[rows["frame"], "target"]) == {glance.value}
    assert open_corpus(demo / "corpus").select("head_pose", {"Activity": "parked: board", "Gaze_markers": "*"}).empty


def test_the_clap_is_at_one_time_in_every_device_s_sound(labelled):
    for device in ("back", "road", "dewetron"):
        samples, rate = labelled.sound(device, 1, 1.6)
        loud = np.abs(samples[:, 0]) > np.abs(samples).max() / 2
        assert abs(1 + loud.argmax() / rate - CLAP) < 0.005


def test_sound_runs_on_across_chapters_and_is_nan_outside(labelled):
    whole, rate = labelled.sound("back", -1, 10)
    assert np.isnan(whole[: rate - 1]).all()
    np.testing.assert_allclose(labelled.sound("back", 7.5, 8.5)[0], whole[int(8.5 * rate) : int(9.5 * rate)], atol=0.02)
    assert np.isfinite(whole[rate:]).mean() > 0.999


def test_depth_points_land_on_the_face(labelled):
    camera = pose_of(labelled.table("cameras", where={"stream": "picoflex"}).iloc[0])
    eyes = labelled.table("head_pose", ["x", "y", "z"], start=2.5, end=2.54).iloc[0].to_numpy()
    assert np.linalg.norm(camera.apply(labelled.points("picoflex", t=2.5)) - eyes, axis=1).min() < 0.02
    assert labelled.image("picoflex", 0).shape == labelled.depth("picoflex", 0).shape == (171, 224)
