import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import editing, mdm, refused

from mdmcorpus import open_corpus
from mdmcorpus.geometry.pose import Pose, degrees_between, from_angles
from mdmcorpus.label import cap, cap_chunk
from mdmcorpus.settings.rig import Family
from mdmcorpus.simulate import Car, Drive, write_rig, write_session
from mdmcorpus.simulate.cameras import Optics, VideoCamera
from mdmcorpus.simulate.compare import paired, rotation_errors
from mdmcorpus.simulate.drive import HIDDEN, Script, moving
from mdmcorpus.simulate.render import Tag
from mdmcorpus.tags.sequence import track
from mdmcorpus.tags.tagset import TagSet
from mdmcorpus.tags.tracker import Tracker

SHORT = Drive(seconds=7, devices=("cap",), sound=False)


def tracked(car, drive, times):
    """Rotation errors of frames rendered at these times, NaN where there is no label; and their `rotation_sd`."""
    script, lens = Script(car, drive), car.lenses[car.cap_camera]
    own = [part for part in car.cap if isinstance(part, Tag)]
    numbers, sizes, poses = (np.array(values) for values in list(zip(*own))[1:])
    body = TagSet(car.family, numbers, sizes, poses, np.zeros(len(own)))
    camera, mount = (
        VideoCamera(lens, [], drive.optics, np.random.default_rng(0)),
        script.cabin_from_camera(car.cap_camera, 0),
    )
    images = (camera.shoot(mount.as_matrix(), lambda t: script.things(car.cap_camera, t), t) for t in times)
    rows = [
        (
            degrees_between(Pose.from_matrix(fit.pose).rotation, (mount.inv() * script.cabin_from_cap(t)).rotation),
            fit.rotation_sd,
        )
        if fit and fit.is_sure
        else (np.nan, np.nan)
        for t, fit in zip(times, track(Tracker(body, lens), images, times))
    ]
    return np.array(rows).T


@pytest.mark.parametrize(
    ("car", "drive", "limit"),
    [
        (Car(readout=0.016), replace(SHORT, turn_seconds=0.15, optics=Optics(exposure=0.004)), 0.15),
        (Car(), replace(SHORT, optics=Optics(brightness=0.03, noise=3)), 0.25),
        (Car(), replace(SHORT, headrest=True, optics=Optics(glare=True, blur=1.1)), 0.4),
        (Car(fisheye=True, cap_distance=0.28), SHORT, 0.06),
        (Car(size=(1920, 1080), headband=True), SHORT, 0.1),
        (Car(size=(3840, 2160), cap_distance=0.3), SHORT, 0.03),
    ],
    ids=["fast turn", "dark", "glare behind a headrest", "close fisheye", "headband", "4K"],
)
@pytest.mark.slow
def test_hard_footage_is_tracked_with_an_honest_sd(car, drive, limit):
    start = Script(car, drive).glances[0].start
    errors, sd = tracked(car, drive, start + np.arange(-16 if car.size[0] < 3000 else -2, 4) / 60)
    assert errors.max() < limit
    assert np.mean(errors > 3 * sd) <= 0.1


@pytest.mark.parametrize("family", Family.__args__)
def test_every_family_is_tracked(family):
    assert tracked(Car(family=family), SHORT, np.arange(3) / 60)[0].max() < 0.15


def test_a_hidden_cap_is_null_and_no_visible_frame_is_lost_to_the_wait():
    times = Script(Car(), SHORT).slip_time + np.arange(-14, 26) / 60 + 0.001
    errors = tracked(Car(), SHORT, times)[0]
    assert np.isnan(errors).tolist() == (np.abs(times - 0.75 * SHORT.seconds) < HIDDEN).tolist()


def test_a_body_with_other_codes_in_the_same_places_is_not_followed():
    car, lens = Car(), Car().lenses["back"]
    own = [part for part in car.cap if isinstance(part, Tag)]
    numbers, sizes, poses = (np.array(values) for values in list(zip(*own))[1:])
    script = Script(car, SHORT)
    image = VideoCamera(lens, [], Optics(), np.random.default_rng(0)).shoot(
        car.cameras["back"], lambda t: script.things("back", t)
    )
    pose = np.linalg.inv(car.cameras["back"]) @ script.cabin_from_cap(0).as_matrix()
    fits = [
        Tracker(TagSet(car.family, np.roll(numbers, n), sizes, poses, 0 * sizes), lens).follow(image, pose)
        for n in range(8)
    ]
    assert [fit is not None for fit in fits] == [True] + [False] * 7


@pytest.mark.parametrize("distance", [0.3, 0.7, 1.3])
def test_a_lone_tag_that_turns_through_facing_the_camera_never_flips(distance):
    def pose(t):
        return Pose.from_components([0, 0, distance], from_angles([20, 60 * (t - 0.5), 180]))

    lens, times, tag = Car().lenses["back"], np.arange(30) / 30, Tag("tag36h11", 3, 0.05, np.eye(4))
    camera = VideoCamera(lens, [], Optics(), np.random.default_rng(0))
    images = (camera.shoot(np.eye(4), lambda t: [moving([tag], lambda t: pose(t).as_matrix(), t)], t) for t in times)
    body = TagSet(tag.family, np.array([3]), np.array([0.05]), np.eye(4)[None], np.zeros(1))
    fits = track(Tracker(body, lens), images, times)
    errors = [
        degrees_between(Pose.from_matrix(fit.pose).rotation, pose(t).rotation)
        for t, fit in zip(times, fits)
        if fit and fit.is_sure
    ]
    assert all(fits)
    assert max(errors, default=0) < 3
    assert len(errors) > 15 or distance > 0.5


def test_an_interrupted_run_resumes_to_the_result_of_any_number_of_workers(lab, monkeypatch):
    wanted, run, done = lab.table("cap_pose"), cap.Chunk.track, []

    def interrupted(chunk, folder):
        if done:
            raise OSError(28, "No space left on device")
        done.append(run(chunk, folder))

    (lab.path / "cap.json").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(cap.Chunk, "track", interrupted)
        assert "No space left" in refused("label", "--only", "cap", "--jobs", 1)
    clips = []
    monkeypatch.setattr(cap_chunk, "track", lambda *arguments: clips.append(1) or track(*arguments))
    mdm("label", "--only", "cap", "--jobs", 3)
    assert len(clips) == 1
    pd.testing.assert_frame_equal(lab.table("cap_pose"), wanted)


@pytest.mark.slow
def test_without_a_scan_the_model_comes_from_the_session_and_one_camera_gives_head_pose():
    write_rig(Path("rig"), Car(), photos=0, scan=False)
    with editing("rig/rig.toml") as rig:
        rig["cabin"] = {"camera": "back", "angles": [5.7, 8.5, 0]}
    truth = write_session(Path("s"), Car(), replace(SHORT, seconds=5.5, slip=0))
    mdm("run", "s", "--rig", "rig")
    session = open_corpus()["s"]
    ours, true = paired(session.table("cap_pose"), truth["cap_pose"], ["frame"], "x")
    assert len(ours) == len(truth["cap_pose"])
    assert np.percentile(rotation_errors(ours, true)[0], 95) < 0.1
    assert rotation_errors(*paired(session.table("head_pose"), truth["head_pose"], ["frame"], "x"))[0].max() < 1


@pytest.mark.slow
def test_reliability_needs_no_video_and_falls_with_more_tags(lab):
    shutil.rmtree("raw")
    text = mdm("reliability", "--out", "out")
    ours, paper = (
        pd.read_parquet(f"out/{name}.parquet").set_index(["axis", "n_tags"])
        for name in ("reliability", "reliability_paper")
    )
    for axis in ("yaw", "pitch", "roll"):
        means = ours.loc[axis, "mean"]
        assert means[1] > means[3] > means[8] > 0
        assert means[3] < paper.loc[(axis, 3), "mean"] / 2
    assert ours.index.levels[1].max() <= lab.table("cap_pose")["n_tags"].max() - 2
    assert not ours.loc[("yaw", 5), "enumerated"]
    assert (ours["standard_error"].dropna() > 0).all()
    assert pd.read_parquet("out/tags_seen.parquet")["frames"].sum() == len(lab.table("cap_pose"))
    assert Path("out/reliability.png").read_bytes().startswith(b"\x89PNG")
    assert mdm("reliability", "--out", "out") == text
