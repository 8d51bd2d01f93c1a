import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import editing, mdm, refused, rig_table

from mdmcorpus.calibrate.folder import RigFolder
from mdmcorpus.formats.image import write_image
from mdmcorpus.formats.lens import read_lens
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, from_angles
from mdmcorpus.report.printing import pages
from mdmcorpus.simulate import Car
from mdmcorpus.simulate.car import MARKERS
from mdmcorpus.simulate.files import write_video
from mdmcorpus.tags.detect import detect


@pytest.fixture
def rig(demo):
    """The demo's rig, without the scan that takes longest."""
    return Path(shutil.copytree(demo / "rig", "rig", ignore=shutil.ignore_patterns("cap.mp4")))


def markers(number=1):
    return rig_table("markers", number)[["x", "y", "z"]].to_numpy()


def test_the_template_s_tags_print_at_true_size():
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    mdm("rig", "init", "new")
    assert "exists already" in refused("rig", "init", "new")
    mdm("rig", "tags", "new", "--helpers", 2)
    assert Path("new/tags.pdf").read_bytes().startswith(b"%PDF")
    settings, sides = RigFolder(Path("new")).settings, {}
    for page in pages(settings, 2):
        (canvas := FigureCanvasAgg(page.figure)).draw()
        for tag, corners in detect(np.array(canvas.buffer_rgba())[..., 0].copy(), settings.family).items():
            sides[tag] = np.linalg.norm(corners[0] - corners[1]) / page.figure.dpi * 0.0254
    assert len(sides) == 23 + 12 + 6 + 1 + 2
    assert sides == pytest.approx({tag: settings.size(tag) for tag in sides}, abs=4e-4)
    assert "mdm rig lens" in refused("calibrate", "new")


def chessboards(lens, count=14):
    rng = np.random.default_rng(0)
    rays = lens.scaled((2 * lens.size[0], 2 * lens.size[1])).pixel_rays
    for _ in range(count):
        pose = Pose.from_components(
            rng.uniform(-1, 1, 3) * (4, 2, 2) + (0, 0, 12), from_angles(rng.uniform(-30, 30, 3))
        )
        points = rays @ np.linalg.inv(pose.as_matrix()[:3, [0, 1, 3]]).T.astype("f4")
        x, y = points[..., 0] / points[..., 2] + 5, points[..., 1] / points[..., 2] + 3.5
        black = ((x // 1 + y // 1) % 2 == 0) & (x > 0) & (x < 10) & (y > 0) & (y < 7)
        yield cv2.GaussianBlur(
            cv2.resize(np.where(black, 30, 220).astype("u1"), lens.size, interpolation=cv2.INTER_AREA), (0, 0), 0.8
        )


@pytest.mark.parametrize("fisheye", [False, True], ids=["photos", "fisheye video"])
@pytest.mark.slow
def test_a_lens_from_a_chessboard(fisheye):
    lens = Lens((640, 480), 380, 382, 325, 236, (0.03, 0.01) if fisheye else (-0.15, 0.03), fisheye)
    Path("boards").mkdir()
    if fisheye:
        write_video(Path("boards/clip.mp4"), chessboards(lens), 5)
    else:
        for number, image in enumerate(chessboards(lens)):
            write_image(Path(f"boards/{number}.png"), image)
    mdm("rig", "lens", "boards", "--out", "lens.yaml", *["--fisheye"] * fisheye)
    found, pixels = read_lens(Path("lens.yaml")), np.array([[150.0, 120], [500, 350], [320, 240]])
    assert found.fisheye == fisheye
    np.testing.assert_allclose(found.project(lens.rays(pixels)), pixels, atol=2)
    assert "Check --corners" in refused("rig", "lens", "boards", "--out", "lens.yaml", "--corners", "12x9")


def test_lens_files_of_gyroflow_and_ros():
    matrix = [[1000, 0, 960], [0, 1001, 540], [0, 0, 1]]
    profile = {"calib_dimension": {"w": 1920, "h": 1080}, "frame_readout_time": 8.0}
    Path("a.json").write_text(
        json.dumps(profile | {"fisheye_params": {"camera_matrix": matrix, "distortion_coeffs": [0.3, 0.1, 0, 0]}})
    )
    assert read_lens(Path("a.json")) == Lens((1920, 1080), 1000, 1001, 960, 540, (0.3, 0.1, 0, 0), True, 0.008)
    text = "image_width: 1920\nimage_height: 1080\n"
    text += f"camera_matrix:\n  data: {np.ravel(matrix).tolist()}\nD: [0.3, 0.1, 0, 0]\n"
    Path("b.yaml").write_text(text + "distortion_model: equidistant\n")
    assert read_lens(Path("b.yaml")) == Lens((1920, 1080), 1000, 1001, 960, 540, (0.3, 0.1, 0, 0), True)
    Path("b.yaml").write_text(text)
    with pytest.raises(Exception, match="either model"):
        read_lens(Path("b.yaml"))


@pytest.mark.slow
def test_an_unknown_survey_camera_and_a_frame_on_taped_tags(rig):
    moved = Pose.from_components([1, -0.2, 0.9], from_angles([3, -2, 1]))
    with editing(rig / "rig.toml") as settings:
        del settings["cameras"]["survey"], settings["cameras"]["road"]
        settings["cabin"] = {"tags": {str(100 + n): moved.apply(MARKERS[n - 1]).tolist() for n in (1, 13, 15, 21)}}
    focal = float(re.search(r"f = ([\d.]+)", mdm("calibrate", rig))[1])
    assert focal == pytest.approx(Car().lenses["survey"].fx, rel=0.002)
    np.testing.assert_allclose(markers(), moved.apply(MARKERS), atol=0.001)


def test_a_map_that_falls_apart_names_what_is_cut_off(rig):
    photos = sorted((rig / "survey").iterdir())
    for photo in photos[3:-3]:
        photo.unlink()
    for name in ("back.jpg", "face.jpg", "picoflex.png"):
        (rig / "reference" / name).unlink()
    text = refused("calibrate", rig)
    assert re.search(
        r"tags [\d, ]+.* are cut off from the map. Take a survey photo that shows two of them .* of \w+/", text
    )
    assert "no picture shows tags" in text


@pytest.mark.slow
def test_a_tag_of_the_wrong_size_is_named_and_does_not_bend_the_map(rig):
    with editing(rig / "rig.toml") as settings:
        settings["sizes"] = {"107": 0.05}
    assert "disagree about tags 107" in refused("calibrate", rig)
    errors = np.linalg.norm(markers() - MARKERS, axis=1)
    assert np.isnan(errors[6])
    assert np.nanmax(errors) < 0.002


@pytest.mark.slow
def test_recalibrating_makes_a_new_rig_and_sessions_keep_theirs(lab):
    before = lab.table("markers")
    with editing("rig/rig.toml") as settings:
        settings["cabin"] = {"position": [1, 0, 0]}
    assert "keeps rig 1" in mdm("run", "raw/demo", "--rig", "rig")
    pd.testing.assert_frame_equal(lab.table("markers"), before)
    eyes = lab.table("head_pose")["x"]
    mdm("label", "demo", "--rig", 2)
    np.testing.assert_allclose(lab.table("head_pose")["x"], eyes + 1, atol=0.001)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tag_size": 32}, "32 mm is 0.032"),
        ({"famly": "tag36h11"}, "famly is not a known setting"),
        ({"anchors": {"tags": [3]}}, "tag 3 is listed twice"),
        ({"anchors": {"tags": [900]}}, "has no tag 900"),
        ({"cameras": {}}, "needs a lens"),
    ],
)
def test_faulty_settings_are_named(rig, change, message):
    with editing(rig / "rig.toml") as settings:
        settings.update(change)
    assert message in refused("calibrate", rig)
