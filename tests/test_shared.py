"""Against the reference recordings and public files, where they lie beside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import cantools
import numpy as np
import pandas as pd
import pytest
from helpers import editing, mdm, refused, rig_table, stored

from mdmcorpus import open_corpus
from mdmcorpus.formats.dbc import decode_signals, read_dbc
from mdmcorpus.formats.image import read_grey
from mdmcorpus.formats.lens import read_lens
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, degrees_between
from mdmcorpus.geometry.squares import body_pose, square_poses
from mdmcorpus.models import GazeGP, LinearGaze
from mdmcorpus.tags.detect import detect, prepared
from mdmcorpus.tags.tagset import TagSet
from mdmcorpus.tags.tracker import Tracker


@pytest.fixture
def real(shared, raw):
    """Runs real files as one session, and gives what that printed."""

    def run(*patterns, command=mdm):
        for path in (path for pattern in patterns for path in (shared / "real").glob(pattern)):
            shutil.copyfile(path, raw / path.name)
        return command("run", raw)

    return run


@pytest.mark.slow
def test_every_goal_of_the_scorer_holds(shared):
    reference = shared / "reference"
    mdm("run", reference / "raw/session42", reference / "raw/glare", "--rig", reference / "rig")
    for arguments in ([reference / "truth/session42"], [reference / "truth/glare", "cap"]):
        score = subprocess.run([sys.executable, shared / "score", "export", *arguments], capture_output=True, text=True)
        assert score.returncode == 0, score.stdout + score.stderr


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("pympi_*", 8778),
        ("speach_test.eaf", 43),
        ("speach_fables*", 97),
        ("*blank.eaf", 0),
        ("poio_*", 315),
        ("*.tsv", 43),
    ],
)
def test_every_annotation_has_its_times(real, name, count):
    real(f"elan/{name}")
    rows = pd.read_parquet("export/annotations")
    assert len(rows) == len(rows.dropna(subset=["start", "end"])) == count


@pytest.mark.parametrize("dbc", ["toyota_rav4*", "toyota_new_mc*"])
def test_the_rav4_equals_comma_s_own_decoding(shared, real, dbc):
    wheels = [f"WHEEL_SPEED_{wheel}" for wheel in ("FL", "FR", "RL", "RR")]
    with editing("s/session.toml") as settings:
        signals = {
            "speed": {"signals": wheels, "combine": "mean"},
            "steering": {"signals": ["STEER_ANGLE", "STEER_FRACTION"]},
        }
        signals["steering"]["signals"] = [f"STEER_ANGLE_SENSOR.{name}" for name in signals["steering"]["signals"]]
        settings["can"] = {"signals": signals}
    assert "53800 CAN frames on bus 0" in real("can/rav4.log.gz", f"can/{dbc}")
    expected, vehicle = pd.read_parquet(shared / "real/can/rav4_expected.parquet"), pd.read_parquet("export/vehicle")
    for ours, theirs in (("speed", "speed"), ("steering", "steering_angle")):
        own, wanted = vehicle[vehicle["signal"] == ours], expected[expected["signal"] == theirs]
        np.testing.assert_allclose(own["value"], wanted["value"], atol=1e-3)
        np.testing.assert_allclose(own["t"], wanted["timestamp"] - 46408.58493, atol=1e-5)
    assert set(pd.read_parquet("export/can").query("signal == 'BRAKE_PRESSED'")["value"]) == {0}


def test_cantools_own_dbcs_decode_as_in_cantools(shared):
    rng, compared = np.random.default_rng(0), 0
    for path in (shared / "real/can").glob("cantools_*.dbc"):
        for message in read_dbc(path).messages.values():
            data = rng.integers(0, 256, (300, message.length), np.uint8) & rng.choice(np.uint8([255, 31, 3]), (300, 1))
            ours = {signal.name: dict(zip(rows, values)) for signal, rows, values in decode_signals(message, data)}
            for row, payload in enumerate(data):
                try:
                    wanted = message.decode(payload.tobytes(), decode_choices=False)
                except (cantools.database.DecodeError, ValueError):
                    continue
                assert {name: own[row] for name, own in ours.items() if row in own} == pytest.approx(
                    wanted, nan_ok=True
                )
                compared += 1
    assert compared > 3000


@pytest.mark.parametrize(("name", "counts"), [("savvycan*", [12974]), ("canedge*", [631, 4846])])
def test_every_can_frame_is_read(real, name, counts):
    real(f"can/{name}")
    assert open_corpus()["s"].table("can_frames").groupby("bus").size().tolist() == counts


def test_a_real_gopro_file(shared, real):
    real("gopro/karma.mp4")
    with av.open(str(shared / "real/gopro/karma.mp4")) as container:
        pictures = [frame.to_ndarray(format="rgb24")[::8, ::8].copy() for frame in container.decode(video=0)]
    np.testing.assert_allclose(pd.read_parquet("export/frames")["t"], np.arange(len(pictures)) * 1001 / 30000)
    for frame in (0, 7, 8, 100, len(pictures) - 1):
        np.testing.assert_array_equal(open_corpus()["s"].image("karma", frame)[::8, ::8], pictures[frame])


def test_a_real_gyroflow_profile(shared):
    lens = read_lens(next((shared / "real/gopro").glob("hero6*"))).scaled((1920, 1080))
    assert lens.fisheye
    assert (lens.fx, lens.cx) == pytest.approx((1040.6, 961.1), abs=0.2)


def test_dewetron_files(real):
    assert len(re.search(r"unreadable: (.*?)\. ", real("dewetron/*.d7d"))[1].split(", ")) == 12
    assert {"GPSvel", "Math 0", "Velocity"} <= set(pd.read_parquet("export/can")["signal"])


def test_an_oxygen_file_is_refused_with_the_export_to_make(real):
    assert "In OXYGEN, export" in real("dewetron/*.dmd", command=refused)


def test_real_claps_in_an_echoing_room(real):
    assert "more than a frame" in real("claps/pi*.flac")
    session = open_corpus()["s"]
    assert [stored(session).clock(name).to_session(4.7) - 4.7 for name in ("pi2", "pi3")] == pytest.approx(
        [0.022, 0], abs=0.002
    )


def detector_and_tracker(image, body, lens):
    """`camera_from_body` from the detector's corners alone, and the tracker's fit."""
    found = detect(image, body.family)
    seen = [index for index, tag in enumerate(body.tags) if tag in found]
    rays = lens.rays(np.array([found[body.tags[index]] for index in seen]))
    singles = np.array([square_poses(own, size) for own, size in zip(rays, body.sizes[seen])])
    plain = body_pose(rays, singles, body.body_from_tag[seen], body.sizes[seen])
    return Pose.from_matrix(plain), Tracker(body, lens).find(prepared(image), 1)


@pytest.mark.slow
def test_a_real_lens_and_rigid_body(shared):
    photos = shared / "real/tags/dodeca"
    mdm("rig", "lens", photos / "chessboard", "--out", "rig/lens.yaml")
    lens = read_lens(Path("rig/lens.yaml"))
    assert (lens.fx, lens.distortion[0]) == pytest.approx((936, -0.41), rel=0.02)
    shutil.copytree(photos, "rig/cap", copy_function=shutil.copyfile)
    with editing("rig/rig.toml") as rig:
        rig |= {"cap": {"tag_size": 0.02, "tags": list(range(200, 210))}, "cameras": {"back": {"file": "lens.yaml"}}}
    assert float(re.search(r"10 of 10 tags, ([\d.]+) px", mdm("calibrate", "rig"))[1]) <= 0.35

    body = TagSet.from_rows("tag36h11", rig_table("rig_tags"))
    images = [read_grey(path) for path in photos.glob("*.png")]
    # From one small tag, the detector's own pose is degrees off.
    pairs = [detector_and_tracker(image, body, lens) for image in images if len(detect(image, body.family)) > 1]
    apart = [
        degrees_between(plain.rotation, Pose.from_matrix(fit.pose).rotation)
        for plain, fit in pairs
        if fit and fit.is_sure
    ]
    assert len(apart) > 0.8 * len(pairs)
    assert np.median(apart) < 0.6
    assert max(apart) < 3


def test_real_turned_tags(shared):
    rotations = {}
    for turn in (-60, 0, 30):
        image = read_grey(shared / f"real/tags/duckietown/test_image_rotation_{turn}.png")
        body = TagSet(
            "tag36h11", np.array([*detect(image, "tag36h11")]), np.array([0.065]), np.eye(4)[None], np.zeros(1)
        )
        plain, fit = detector_and_tracker(image, body, Lens((1056, 792), 329.873, 332.946, 528, 396))
        rotations[turn] = Pose.from_matrix(fit.pose).rotation
        assert np.linalg.norm(fit.pose[:3, 3] - plain.translation) < 0.005
        assert degrees_between(plain.rotation, rotations[turn]) < 2
    assert [degrees_between(rotations[turn], rotations[0]) for turn in (-60, 30)] == pytest.approx([60, 30], abs=4.5)


@pytest.mark.slow
def test_the_default_gaze_model_holds_95_percent_of_new_real_drivers_gaze(shared):
    rows = pd.read_parquet(shared / "real/gaze/icregress.parquet").dropna()
    X, y, fold = rows[["yaw"]].to_numpy(float), rows["azimuth"].to_numpy(float), pd.factorize(rows["driver"])[0] % 4
    losses = {}
    for kind in (LinearGaze, GazeGP):
        mean, sd = np.empty((2, len(y)))
        for held in (fold == number for number in range(4)):
            model = kind().fit(X[~held], y[~held], groups=rows["driver"][~held])
            mean[held], sd[held] = model.predict(X[held], return_std=True)
        losses[kind] = np.mean(np.log(sd) + 0.5 * ((y - mean) / sd) ** 2)
    assert 0.93 < np.mean(np.abs(y - mean) < 1.96 * sd) < 0.97
    assert losses[GazeGP] <= losses[LinearGaze]
