import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from helpers import mdm, refused
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.utils.estimator_checks import check_estimator

import mdmcorpus
from mdmcorpus.geometry.pose import ANGLES, POSITION, from_angles, unit_vectors
from mdmcorpus.models import ExactGP, GazeGP, LinearGaze, load_model, save_model
from mdmcorpus.models.catalog import GAZE_CLASSES, MODELS
from mdmcorpus.models.gaze import exact_gp, network
from mdmcorpus.models.gaze.dataset import TARGETS, Columns, Dataset, normalised
from mdmcorpus.models.gaze.evaluation import Trial, folds
from mdmcorpus.models.gaze.predictor import make_model
from mdmcorpus.models.gaze.regions import distances, sphere_share
from mdmcorpus.models.gaze.zones import Patch, zone_probabilities
from mdmcorpus.settings.rig import Zone
from mdmcorpus.simulate.gaze import gaze_labels, true_distribution

INPUTS = POSITION + ANGLES
KNOWN, NEW = gaze_labels(16, 120).iloc[::4], gaze_labels(60, 30, seed=1).iloc[::10]


def wavy(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3)) * (1, 10, 0.1)
    return X, np.sin(2 * X[:, 0]) + 0.05 * X[:, 1] + rng.normal(0, 0.2, count)


def test_the_exact_gp_equals_scikit_learn_s_for_equal_hyperparameters():
    (X, y), lengths = wavy(150), [0.7, 20, 0.3]
    ours = ExactGP("zero", hyperparameters=[1.5, 0.2, *lengths]).fit(X, y)
    theirs = GaussianProcessRegressor(1.5**2 * RBF(lengths) + WhiteKernel(0.2**2), alpha=0, optimizer=None).fit(X, y)
    assert ours.log_likelihood_[0] == pytest.approx(theirs.log_marginal_likelihood_value_, abs=1e-7)
    new = wavy(30, 1)[0]
    np.testing.assert_allclose(ours.predict(new, return_std=True), theirs.predict(new, return_std=True), atol=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("ard", [False, True])
def test_the_exact_gp_finds_scikit_learn_s_optimum(ard):
    X, y = wavy(200)
    kernel = ConstantKernel() * RBF(np.ones(3) if ard else 1) + WhiteKernel()
    theirs = GaussianProcessRegressor(kernel).fit(X / X.std(0), y).log_marginal_likelihood_value_
    assert ExactGP("zero", ard).fit(X, y).log_likelihood_[0] == pytest.approx(theirs, abs=0.05)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_every_model_learns_and_predicts_the_same_after_loading(name):
    some = KNOWN.iloc[::3]
    model = clone(make_model(name, 250)).fit(some[INPUTS], some[TARGETS], groups=some["driver"])
    mean, sd = model.predict(NEW[INPUTS], return_std=True)
    assert np.sqrt(((mean - true_distribution(NEW)[0]) ** 2).mean()) < 5
    assert 0.75 < np.mean(distances(NEW[TARGETS].to_numpy(), mean, sd) < model.radius(0.95)) < 0.99
    save_model(model, "model.npz")
    np.testing.assert_array_equal(load_model("model.npz").predict(NEW[INPUTS], return_std=True), (mean, sd))
    assert all(array.dtype != object for array in np.load("model.npz", allow_pickle=False).values())


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("default", "lengths inducing whitening mean noise doubt prior calibration radii"),
        ("linear", "coefficients sd"),
        ("network", "networks sd"),
        ("density", "networks"),
        ("gp-neural", "networks inputs hyperparameters coefficients weights whitening log_likelihood"),
    ],
)
def test_model_files_keep_the_arrays_of_format_1(name, arrays):
    save_model(make_model(name, 20).fit(*wavy(20)), "model.npz")
    expected = {f"all.{array}_" for array in f"n_features_in flat centre scale {arrays}".split()}
    assert set(np.load("model.npz")) == {"header", *expected}


def test_the_help_names_every_model_and_loads_none():
    assert ",".join(MODELS) in "".join(mdm("gaze", "train", "--help").split())
    command = [sys.executable, "-X", "importtime", "-m", "mdmcorpus", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "mdmcorpus.models" in loaded
    assert not {"numpy", "sklearn", "pydantic"} & loaded


def test_the_package_lists_only_its_public_names():
    assert set(dir(mdmcorpus.models)) == {*mdmcorpus.models.__all__, "HeadPoseDataset", "PointCloudPose"}
    assert all(getattr(mdmcorpus.models, name).__name__ == name for name in mdmcorpus.models.__all__)


@pytest.fixture(scope="module")
def default():
    return GazeGP().fit(KNOWN[INPUTS].to_numpy(), KNOWN[TARGETS], groups=KNOWN["driver"], glances=KNOWN["glance"])


def test_the_default_holds_its_levels_for_new_drivers_and_follows_the_noise(default):
    mean, sd = default.predict(NEW[INPUTS].to_numpy(), return_std=True)
    apart = distances(NEW[TARGETS].to_numpy(), mean, sd)
    assert [np.mean(apart < default.radius(level)) for level in (0.5, 0.95)] == pytest.approx([0.5, 0.95], abs=0.035)
    assert np.corrcoef(sd[:, 0], np.sqrt(true_distribution(NEW)[1][:, 0, 0]))[0, 1] > 0.7


def test_the_default_is_unsure_far_from_its_data():
    X = np.random.default_rng(0).normal(size=(500, 1))
    model = GazeGP().fit(X, 10 * X[:, 0] + np.random.default_rng(1).normal(size=500))
    mean, sd = model.predict([[0], [20]], return_std=True)
    assert sd[0] < 1.5 and abs(mean[1] - 200) < 1.96 * sd[1]


def test_outliers_do_not_move_the_default():
    X, y, drivers = KNOWN[INPUTS].to_numpy(), KNOWN["azimuth"].to_numpy(), KNOWN["driver"]
    spoilt = np.where(KNOWN["glance"] % 40 == 0, 170, y)
    moves = [
        np.abs(kind().fit(X, y, drivers).predict(X) - kind().fit(X, spoilt, drivers).predict(X)).mean()
        for kind in (GazeGP, LinearGaze)
    ]
    assert moves[0] < 0.6
    assert moves[1] > 3


def test_repeating_a_glance_s_frames_adds_no_evidence():
    rows = KNOWN.groupby("glance").head(1).iloc[::6]
    longer = rows.loc[rows.index.repeat(np.where(rows["azimuth"] > true_distribution(rows)[0][:, 0], 30, 1))]
    means = [
        GazeGP().fit(data[INPUTS], data["azimuth"], data["driver"], glances=data["glance"]).predict(rows[INPUTS])
        for data in (rows, longer)
    ]
    assert abs(np.mean(means[1] - means[0])) < 0.7


def test_shapes_and_missing_inputs(default):
    assert mdmcorpus.models.GazeGP().fit(*wavy(40)).predict([[0, 0, 0]], return_std=True)[1].shape == (1,)
    assert np.isnan(default.predict(np.array([[np.nan, 0, 0, 0, 0, 0]]), return_std=True)).all()
    with pytest.raises(ValueError, match="expecting 6 features"):
        default.predict(np.zeros((1, 5)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", GAZE_CLASSES)
def test_every_estimator_passes_scikit_learn_s_checks(name, monkeypatch):
    monkeypatch.setattr(network, "EPOCHS", 100)  # the checks fit some hundred times
    monkeypatch.setattr(exact_gp, "MOST_STEPS", 3)
    model = getattr(mdmcorpus.models, name)()
    check_estimator(model.set_params(n_inducing=8) if name == "GazeGP" else model)


@pytest.mark.parametrize("name", GAZE_CLASSES)
def test_a_row_with_a_missing_input_is_not_learnt_from_and_predicts_nan(name):
    X, y = wavy(60)
    X[7, 1] = np.nan
    drivers, rest = np.arange(60) // 20, np.arange(60) != 7
    model, without = (
        getattr(mdmcorpus.models, name)().fit(X[rows], y[rows], drivers[rows], development=(X[rows], y[rows]))
        for rows in (slice(None), rest)
    )
    np.testing.assert_array_equal(model.predict(X, return_std=True), without.predict(X, return_std=True))
    np.testing.assert_array_equal(np.isfinite(model.predict(X, return_std=True)), [rest, rest])
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.array([[np.inf, 0, 0]]))
    with pytest.raises(ValueError, match="1 rows without a missing input"):
        model.fit(X[6:8], y[6:8])


@given(elevation=st.floats(-89, 89), wide=st.floats(5, 300), tall=st.floats(5, 120))
def test_areas_are_true_shares_of_the_sphere(elevation, wide, tall):
    count = 100_000
    everywhere = np.column_stack(
        [np.arange(count) * 137.50776405 % 360, np.degrees(np.arcsin(np.linspace(-1, 1, count)))]
    )
    mean, sd = np.array([[20, elevation]]), np.array([[wide, tall]])
    assert sphere_share(mean, sd, 1)[0] == pytest.approx(
        np.mean(distances(everywhere, mean, sd) < 1), abs=1e-4, rel=0.03
    )


def test_no_driver_is_on_two_sides():
    data = Dataset(KNOWN, Columns(INPUTS, TARGETS))
    for test, development in folds(data):
        sides = [set(part.rows["driver"]) for part in Trial(data, {"share": 0.5}, test, development, 9).split()]
        assert list(map(len, sides)) == [14, 1, 1]
        assert len(set.union(*sides)) == 16


def test_the_normalisation_removes_how_the_cap_sat():
    rows = KNOWN[KNOWN["driver"] == "driver00"]
    tilted = rows.assign(x=rows["x"] + 0.1, driver="other")
    tilted[ANGLES] = (from_angles(rows[ANGLES]) * from_angles([10, -20, 5])).as_euler("ZYX", degrees=True)
    np.testing.assert_allclose(normalised(tilted, INPUTS)[INPUTS], normalised(rows, INPUTS)[INPUTS], atol=1e-8)


def test_zone_probabilities_equal_counting():
    model, rng = LinearGaze().fit(KNOWN[INPUTS], KNOWN[TARGETS]), np.random.default_rng(0)
    no_markers, eyes = pd.DataFrame(columns=["marker", *POSITION]), np.zeros((1, 3))
    zones = {
        "disc": Zone(points=[(1, 0, 0)], margin=0.1),
        "left": Zone(points=[(2, y, z) for y in (0, 9) for z in (-9, 9)], margin=0.001),
        "behind": Zone(points=[(-1, 0, 0)], margin=5),
    }
    patches = {name: Patch.of(name, zone, no_markers, eyes[0]) for name, zone in zones.items()}
    mean, sd = np.array([[3.0, -2]]), np.array([[8.0, 5]])
    x, y, z = unit_vectors(rng.normal(mean, sd, (100_000, 2))).T
    disc = np.hypot(y, z) / x < 0.098
    wanted = [disc.mean(), np.mean(~disc & (y > 0)), 0, np.mean(~disc & (y < 0))]
    np.testing.assert_allclose(zone_probabilities(model, mean, sd, eyes, patches)[0], wanted, atol=0.02)


@pytest.mark.slow
def test_a_typed_table_trains_and_predicts_like_parquet():
    rows = KNOWN.iloc[::5].round(4)
    rows.to_parquet("a.parquet")
    rows.rename(columns={"driver": "Subject"}).rename(columns=str.upper).to_csv(
        "b.csv", sep=";", decimal=",", index=False, float_format="%.4f"
    )
    for name, options in (("a.parquet", []), ("b.csv", ["--driver", "subject"])):
        assert "driving: trained on" in mdm(
            "gaze", "train", "--table", name, "--inputs", "picture", "--normalise", *options
        )
        mdm("gaze", "predict", "gaze.npz", "--table", name, "--out", f"{name[0]}.out.parquet", *options)
    first, second = (pd.read_parquet(f"{name}.out.parquet").filter(regex="_(mean|sd|95)$") for name in "ab")
    pd.testing.assert_frame_equal(first, second)
    assert first.groupby(rows["driving"].to_numpy())["area_95"].mean().is_monotonic_increasing
    assert "Did you mean 'yaw'" in refused("gaze", "train", "--table", "a.parquet", "--inputs", "yaww")
    assert "cannot be read as a gaze model" in refused("gaze", "predict", "b.csv", "--table", "b.csv")
    assert "b.csv: cannot be read as an earlier model" in refused(
        "gaze", "train", "--table", "a.parquet", "--out", "b.csv"
    )


@pytest.mark.slow
def test_evaluation_gives_the_paper_s_tables_and_figures():
    gaze_labels(5, 100).iloc[::8].to_parquet("labels.parquet")
    mdm(
        "gaze",
        "evaluate",
        "--table",
        "labels.parquet",
        "--model",
        "linear",
        "--model",
        "gp-linear-ard",
        "--gp-samples",
        80,
        "--out",
        "out",
    )
    table = pd.read_parquet("out/summary.parquet")
    assert set(table["inputs"]) == {"pose", "picture", "orientation"}
    linear = table[table["model"] == "linear"].set_index("condition")
    assert linear.loc["parked", "area_at_95%"] < linear.loc["driving", "area_at_95%"]
    assert (linear["area_at_50%"] < linear["area_at_75%"]).all()
    assert (linear["accuracy_at_4%"] > linear["accuracy_at_1%"]).all()
    assert linear["calibration_area"].max() < 0.15
    curve = (
        pd.read_parquet("out/calibration.parquet")
        .query("model == 'linear' and condition == 'parked'")
        .groupby("level")["coverage"]
        .mean()
    )
    assert np.abs(curve - curve.index).mean() == pytest.approx(linear.loc["parked", "calibration_area"])
    assert {path.stem for path in Path("out").glob("*.png")} == {
        "gp_variants",
        "accuracy",
        "calibration",
        "inputs",
        "training_size",
    }


def test_a_corpus_s_regions_fall_on_their_targets(lab):
    mdm("gaze", "train", "--model", "linear", "--inputs", "orientation", "--together")
    mdm("gaze", "predict", "gaze.npz", "--out", "out.parquet")
    rows = pd.read_parquet("out.parquet")
    assert rows["azimuth_mean"].isna().tolist() == lab.table("head_pose")["yaw"].isna().tolist()
    np.testing.assert_allclose(rows.filter(like="p_").dropna().sum(axis=1), 1)
    assert rows["p_road"][rows["t"] < 2].mean() > 0.8
    mdm("gaze", "project", "gaze.npz", "demo", "--at", 4.5)
    assert Path("gaze.png").read_bytes().startswith(b"\x89PNG")
    mdm("gaze", "project", "gaze.npz", "demo", "--at", 4.5, "--end", 4.7)
    with av.open("gaze.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24").astype(float) for frame in video.decode(video=0)]
    redness = frames[0][..., 0] - frames[0][..., 2]
    target = lab.table("gaze", start=4.5, end=4.54).iloc[0]
    row, column = np.argwhere(redness > 0.8 * redness.max()).mean(0)
    far = lab.lens("road").rays(np.array([column, row]))
    assert len(frames) == 6
    assert np.degrees(np.arctan(-far[0])) == pytest.approx(target.azimuth, abs=8)
    assert "no prediction at 12.0" in refused("gaze", "project", "gaze.npz", "demo", "--at", 12)
