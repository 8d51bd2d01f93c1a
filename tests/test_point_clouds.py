import pickle
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mdm, refused, stored

import mdmcorpus
from mdmcorpus.analysis.frame_labels import frame_labels
from mdmcorpus.models.head.crop import find_head
from mdmcorpus.models.head.grouping import sample_and_group
from mdmcorpus.simulate.sweeps import SweepSession

pytestmark = pytest.mark.slow

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="the learn extra is not installed")


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """A corpus of five drivers: three to train on, one to validate and one to test."""
    folder = tmp_path_factory.mktemp("sweeps")
    for driver in range(5):
        (sweep := SweepSession(driver, 4, 0.1)).write(raw := folder / f"s{driver}")
        mdm("ingest", raw, "--corpus", folder / "corpus")
        sweep.label(stored(mdmcorpus.open_corpus(folder / "corpus")[raw.name]))
    return folder / "corpus"


def test_the_head_is_found_in_every_frame_that_has_one(sweeps):
    session = mdmcorpus.open_corpus(sweeps)["s2"]
    labels = frame_labels(stored(session), "picoflex")[["camera_x", "camera_y", "camera_z"]].to_numpy()
    for frame, eyes in enumerate(labels):
        assert np.linalg.norm(find_head(points := session.points("picoflex", frame))[1] - eyes) < 0.13
    wall = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 150)] * 2, [0.6]), axis=-1).reshape(-1, 3)
    assert find_head(wall) is None and find_head(points[:0]) is None


def test_anchors_are_farthest_points_and_groups_lie_within_the_radius():
    clouds = np.random.default_rng(0).random((2, 60, 3), "f4")
    anchors, groups = sample_and_group(clouds, 10, 0.3, 60)
    for cloud, own, members in zip(clouds, anchors, groups - [[[0]], [[60]]]):
        apart = np.linalg.norm(cloud - own[:, None], axis=-1)
        assert all(np.array_equal(own[n], cloud[apart[:n].min(0).argmax()]) for n in range(1, 10))
        assert all(set(group) == set(np.flatnonzero(row < 0.3)) for group, row in zip(members, apart))


def test_icp_follows_a_driver_without_training(lab):
    mdm("pose", "evaluate", "icp")
    found = pd.read_parquet("pose-evaluation/errors.parquet")
    assert found["mae"].max() < 1.5 and found["missed"].max() < 0.02


def test_without_pytorch_the_extra_is_named():
    code = "import sys; sys.modules['torch'] = None; from mdmcorpus.cli import main; main(['pose', 'train'])"
    assert (
        'pip install ".[learn]"' in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@needs_torch
def test_training_lowers_the_error_on_drivers_that_it_never_saw(sweeps):
    text = mdm("pose", "train", "--steps", 300, "--corpus", sweeps)
    curve = [float(error) for error in re.findall(r"([\d.]+) deg on the validation", text)]
    assert curve[-1] < min(curve[0] / 3, 15)
    mdm("pose", "evaluate", "pose.npz", "--absolute", "--corpus", sweeps)
    [tested] = mdmcorpus.open_corpus(sweeps).splits().query("split == 'test'")["session"]
    assert set(pd.read_parquet("pose-evaluation/network.parquet")["session"]) == {tested}
    found = pd.read_parquet("pose-evaluation/errors.parquet").query("estimator == 'network' and frames == 'all'")
    assert found["mae"].max() < 10 and not found["missed"].any()
    assert "knows the drivers" in refused("pose", "evaluate", "pose.npz", "s0", "s1", "--corpus", sweeps)
    model = mdmcorpus.models.PointCloudPose.load("pose.npz")
    assert np.isnan(model.predict([np.empty((0, 3))])).all()


@needs_torch
def test_a_stopped_training_resumes_to_the_same_model(sweeps, monkeypatch):
    from mdmcorpus.models.head import training

    options, batch, calls = ("--steps", 6, "--frames", 30, "--corpus", sweeps), training._batch, iter(range(3))
    mdm("pose", "train", "--out", "whole.npz", *options)

    def failing(*arguments):
        if next(calls, None) is None:
            raise OSError("power cut")
        return batch(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(training, "_batch", failing)
        refused("pose", "train", *options)
    assert "other data or options" in refused("pose", "train", *options, "--seed", 1)
    assert "Resuming from step 3" in mdm("pose", "train", *options)
    whole, resumed = np.load("whole.npz"), np.load("pose.npz")
    assert (
        all(np.array_equal(whole[name], resumed[name]) for name in whole) and not Path("pose.npz.checkpoint").exists()
    )


@needs_torch
def test_the_dataset_gives_pictures_and_clouds_to_a_loader(lab):
    from torch.utils.data import DataLoader

    corpus = mdmcorpus.open_corpus()
    pictures = mdmcorpus.models.HeadPoseDataset(corpus, "face", "train", every=50, size=640)
    frame = pictures.labels["frame"][3]
    copy = pickle.loads(pickle.dumps(pictures))  # as a loader's worker gets it
    assert np.array_equal(copy[3][0].permute(1, 2, 0), lab.image("face", frame))
    clouds, rotations = next(iter(DataLoader(mdmcorpus.models.HeadPoseDataset(corpus, "picoflex", every=50), 8)))
    assert clouds.shape == (8, 1024, 3) and (rotations[:, 2, 0] < -0.5).all()  # faces towards the camera
