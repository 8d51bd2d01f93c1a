import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import editing, mdm, refused
from scipy.spatial.transform import Rotation, Slerp

from mdmcorpus.geometry.pose import ANGLES, angles_of, from_angles, pose_of


@pytest.fixture
def head(lab):
    return lab.table("head_pose").dropna(subset="qw").assign(session="demo")[["session", "frame", *ANGLES]]


def errors(*arguments):
    mdm("benchmark", *arguments)
    return pd.read_parquet("benchmark/errors.parquet").set_index("axis")


def openface(truth, stream, frames=slice(None)):
    """Rows as OpenFace gives them for the true head: radians of Rx Ry Rz, 0 for a face that looks into the camera."""
    t = truth["frames"].query("stream == @stream")["t"].to_numpy()[frames]
    true = truth["head_pose"]
    heads = Slerp(true["t"], pose_of(true).rotation)(t.clip(0, true["t"].max()))
    camera = pose_of(truth["cameras"].set_index("stream").loc[stream]).rotation
    forward, left, up = np.moveaxis((camera.inv() * heads).as_matrix(), -1, 0)
    angles = Rotation.from_matrix(np.stack([left, -up, -forward], axis=-1)).as_euler("XYZ")
    rows = pd.DataFrame({"frame": np.arange(len(t)) + 1, " confidence": 0.9, " success": 1})
    return rows.assign(**dict(zip([" pose_Rx", " pose_Ry", " pose_Rz"], angles.T)))


def test_known_errors_and_missed_frames_are_recovered(lab, head):
    noise = np.random.default_rng(0).normal(0, [1, 2, 3], (len(head), 3))
    head[ANGLES] += noise + (360, 0, -360)
    head.iloc[:40, 2:] = np.nan
    head.loc[head.index[::2], "session"] = "DEMO"
    head.iloc[:-10].to_csv("mine.csv", index=False)
    found = errors("mine.csv", "--absolute").loc[ANGLES]
    np.testing.assert_allclose(found["mae"], np.abs(noise[40:-10]).mean(0), atol=1e-6)
    np.testing.assert_allclose(found["rmse"], np.sqrt((noise[40:-10] ** 2).mean(0)), atol=1e-6)
    np.testing.assert_allclose(found["missed"], 50 / len(head))
    assert set(found["left_out"]) == {lab.table("head_pose")["qw"].isna().sum()}
    parts = pd.read_parquet("benchmark/breakdown.parquet").query("axis == 'geodesic'").groupby("by")["n_frames"].sum()
    assert parts.to_dict() == dict.fromkeys(["activity", "all", "driver", "glasses", "rotation"], len(head))
    assert Path("benchmark/errors.png").exists()


@pytest.mark.parametrize("side", ["head", "cabin"])
@pytest.mark.slow
def test_a_mean_rotation_is_removed(head, side):
    turn, true = from_angles([170, -7, 5]), from_angles(head[ANGLES])
    head[ANGLES] = angles_of(true * turn if side == "head" else turn * true)
    head.to_parquet("mine.parquet")
    found = errors("mine.parquet")
    assert found["mae"].max() < 1e-6 and set(found["offset"]) == {side}
    assert errors("mine.parquet", "--absolute")["mae"]["yaw"] > 150


@pytest.mark.slow
def test_intervals_are_over_drivers(head):
    for number in (1, 2):
        shutil.copytree("corpus/sessions/demo", f"corpus/sessions/s{number}")
        shutil.copytree("raw/demo", f"raw/s{number}")
        with editing(f"raw/s{number}/session.toml") as settings:
            settings["driver"]["id"] = f"d{number}"
    mdm("run", "raw/s1", "raw/s2")
    parts = [head.assign(session=name, yaw=head["yaw"] + error) for name, error in (("demo", 4), ("s1", 5), ("s2", 6))]
    pd.concat([parts[0][:50], *parts[1:]]).to_parquet("mine.parquet")
    row = errors("mine.parquet", "--absolute").loc["yaw"]
    np.testing.assert_allclose(row[["mae", "low", "high", "n_drivers"]].astype(float), [5, 2.516, 7.484, 3], atol=1e-3)


@pytest.mark.slow
def test_openface_on_another_camera_beside_a_table(head, truth):
    rows = openface(truth, "face")
    rows.loc[100:149, [" success", " pose_Rx", " pose_Ry", " pose_Rz"]] = 0
    rows.to_csv("face.csv", index=False)
    head[head["frame"] % 100 > 9].to_csv("mine.csv", sep=";", decimal=",")
    found = (
        errors("face.csv", "mine.csv", "--absolute")
        .reset_index()
        .set_index(["estimator", "frames", "axis"])
        .sort_index()
    )
    assert found.loc["OpenFace", "all"]["mae"].max() < 1  # only the zero of the labels is off
    assert found["missed"]["OpenFace", "all", "yaw"] == pytest.approx(50 / found["n_frames"]["OpenFace", "all", "yaw"])
    common = found.xs(("common", "yaw"), level=(1, 2))
    assert (
        not common["missed"].any() and np.ptp(common["n_frames"]) < 10 and common["n_frames"].max() < 0.85 * len(head)
    )
    assert errors("face.csv")["mae"].max() < 0.1
    rows.assign(frame=rows["frame"] + 1)[:-1].to_csv("face.csv", index=False)
    assert errors("face.csv")["mae"]["yaw"] > 0.2


def test_openface_on_a_later_chapter(lab, truth):
    first = int(lab.table("files").set_index("path")["first_frame"]["back/GH020007.MP4"])
    openface(truth, "back", slice(first, None)).to_csv("GH020007.csv", index=False)
    found = errors("GH020007.csv")
    assert found["mae"].max() < 0.1 and not found["missed"].any()
    shutil.copy("GH020007.csv", "GH010007.csv")
    assert "Pass --stream" in refused("benchmark", "GH010007.csv")


def test_bad_tables_are_refused(head):
    cases = {
        "no frame 9000": head.replace({"frame": {5: 9000}}),
        "several rows": pd.concat([head, head[:1]]),
        "Did you mean 'demo'": head.assign(session="demo1"),
        "no column 'roll'": head.drop(columns="roll"),
        "look like radians": head.assign(**np.radians(head[ANGLES])),
        "has no rows": head[:0],
    }
    for message, rows in cases.items():
        rows.to_csv("mine.csv", index=False)
        assert message in refused("benchmark", "mine.csv")
    head.to_csv("mine.csv")
    assert "raise --max-sd" in refused("benchmark", "mine.csv", "--max-sd", 0)
