"""The API as it is met in a notebook."""

import inspect
import shutil
import sys
import warnings
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import editing, mdm, numbered_video

import mdmcorpus
from mdmcorpus import MdmError, NoMatchWarning, open_corpus
from mdmcorpus.simulate import Car
from mdmcorpus.simulate.files import write_eaf

ROOT = Path(__file__).resolve().parent.parent


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_completion_shows_only_what_the_reference_documents(demo, labelled):
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    corpus = open_corpus(demo / "corpus")
    assert public(mdmcorpus) == set(mdmcorpus.__all__)
    for thing in (corpus, labelled, labelled.lens("back")):
        for name in public(thing) - public({}):
            assert f"{type(thing).__name__}.{name}" in reference
    assert corpus._ipython_key_completions_() == ["demo"]


def public_calls():
    things = [getattr(mdmcorpus, name) for name in mdmcorpus.__all__ if name != "models"]
    for name in dir(mdmcorpus.models):
        try:
            things.append(getattr(mdmcorpus.models, name))
        except MdmError:  # it needs PyTorch
            continue
    for thing in things:
        if inspect.isfunction(thing) or thing.__module__.startswith("mdmcorpus.models"):
            yield thing
        if inspect.isclass(thing):
            methods = (method for name, method in inspect.getmembers(thing, inspect.isroutine) if name[0] != "_")
            yield from (
                method for method in methods if (getattr(method, "__module__", "") or "").startswith("mdmcorpus")
            )


def test_public_calls_document_every_argument():
    calls = list(public_calls())
    assert len(calls) > 30
    for call in calls:
        documented = inspect.getdoc(call)
        assert documented, call
        for name in set(inspect.signature(call).parameters) - {"self"}:
            assert f"\n    {name}: " in documented.partition("Args:")[2], (call, name)


def test_a_session_and_a_corpus_show_what_they_hold(demo, labelled):
    assert labelled.streams == ["back", "dewetron", "face", "picoflex", "road"]
    assert {"head_pose", "gaze", "can", "annotations"} <= set(labelled.tables)
    assert set(labelled.state.values()) == {"done"}
    back = labelled.devices.set_index("device").loc["back"]
    assert (back.recorded, back.frames, back.start, back.sync) == ("video, sound", 480, 0, "reference")
    assert back.seconds == pytest.approx(16, abs=0.05)
    for text in (repr(labelled), labelled._repr_html_()):
        assert all(word in text for word in ("demo", "driver0", "16 s", "up to date", "picoflex", "head_pose", "480"))
    corpus = open_corpus(demo / "corpus")
    assert (corpus.tables, corpus.streams) == (labelled.tables, labelled.streams)
    assert corpus.sessions[["session", "labels", "state"]].values.tolist() == [
        ["demo", "cap_pose, head_pose, gaze", "up to date"]
    ]
    assert "1 session, 1 driver, 16 s" in repr(corpus)


def test_a_session_shows_itself_in_any_state_and_its_names_stay_text(raw):
    write_eaf(raw / "a.eaf", [("$<b>$", 0, 0.5, r"$\frac$")], None)
    with editing(raw / "session.toml") as settings:
        settings["driver"] = {"id": "<script>"}
    mdm("ingest", raw)
    corpus = open_corpus()
    for name in ("cam", "<img>"):
        for thing in (corpus, corpus["s"]):
            assert "to do: sync" in repr(thing)
            assert "<script>" not in thing._repr_html_() and "<img>" not in thing._repr_html_()
        assert corpus["s"].plot()._repr_png_().startswith(b"\x89PNG")
        assert corpus["s"].lenses == {}
        numbered_video(raw / f"{name}.mp4", 9)
        mdm("ingest", raw)
    numbered_video(raw / "cam.mp4", 12)
    assert "cam.mp4 is changed" in repr(corpus["s"])
    assert "frames" not in corpus["s"].tables
    assert corpus["s"].plot().axes


def test_the_time_line_has_devices_head_signals_and_tiers(labelled):
    devices, head, *signals, tiers = labelled.plot(2, 6).axes
    assert [label.get_text() for label in devices.get_yticklabels()] == labelled.streams
    assert "Gaze_markers" in [label.get_text() for label in tiers.get_yticklabels()]
    assert len(signals) == 3 and tiers.get_xlim() == (2, 6)
    np.testing.assert_allclose(head.lines[0].get_ydata(), labelled.table("head_pose", "yaw", start=2, end=6)["yaw"])
    with pytest.raises(MdmError, match="start before the end"):
        labelled.plot(6, 2)


def test_a_lens_is_the_rig_s_and_agrees_with_opencv(labelled):
    assert set(labelled.lenses) == {"back", "face", "picoflex", "road"}
    lens, points = labelled.lens("road"), np.array([[0.2, -0.1, 1], [-0.5, 0.3, 2]])
    assert lens.size == labelled.image("road", 0).shape[1::-1]
    np.testing.assert_allclose(lens.project(points), Car().lenses["road"].project(points), atol=0.01)
    by_opencv = cv2.projectPoints(points, np.zeros(3), np.zeros(3), lens.matrix, lens.distortion)[0][:, 0]
    np.testing.assert_allclose(lens.project(points), by_opencv, atol=1e-6)
    np.testing.assert_allclose(lens.rays(by_opencv), points / points[:, 2:], atol=1e-6)
    assert np.isnan(lens.project([0, 0, -1])).all()
    with pytest.raises(MdmError, match=r"shape \(..., 3\)"):
        lens.project([1, 2])


def test_a_corpus_aligns_every_session_that_has_the_camera(lab):
    shutil.copytree("corpus/sessions/demo", "corpus/sessions/twin")
    numbered_video("other/cam.mp4", 9)
    mdm("ingest", "other")
    with pytest.warns(UserWarning, match="no camera 'face' in other"):
        rows = open_corpus().align(["vehicle", "annotations"], on="face", method="interpolate")
    wanted = lab.align(["vehicle", "annotations"], on="face", method="interpolate")
    assert rows["session"].value_counts().to_dict() == {"demo": len(wanted), "twin": len(wanted)}
    pd.testing.assert_frame_equal(rows.iloc[: len(wanted), 1:], wanted)
    with pytest.raises(MdmError, match="Did you mean 'face'"):
        open_corpus().align("vehicle", on="fase")


def test_one_name_stands_for_a_list_of_one(demo, labelled):
    corpus = open_corpus(demo / "corpus")
    assert list(labelled.table("head_pose", "yaw")) == list(labelled.select("head_pose", {}, "yaw")) == ["yaw"]
    assert list(corpus.table("head_pose", "yaw")) == list(corpus.select("head_pose", {}, "yaw")) == ["session", "yaw"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.table("can", where={"signal": "speed"}), "no signal 'speed'. Did you mean 'Speed'"),
        (lambda s: s.table("can", "value", where={"signal": ["Speed", "steer"]}), "Did you mean 'SteeringAngle'"),
        (lambda s: s.table("annotations", where={"tier": "Gaze_marker"}), "Did you mean 'Gaze_markers'"),
        (lambda s: s.table("gaze", where={"source": "eyes"}), "It has: board, marker, road"),
        (lambda s: s.select("gaze", {"Activity": "drivng*"}), r"no value 'drivng\*'.* 'driving: markers'"),
        (lambda s: s.select("gaze", {"Activity": ["parked*", "lunch"]}), "no value 'lunch'"),
    ],
)
def test_a_value_that_matches_nothing_is_named_with_its_near_matches(demo, labelled, call, message):
    for thing in (labelled, open_corpus(demo / "corpus")):
        with pytest.warns(NoMatchWarning, match=message) as caught:
            call(thing)
        assert [Path(warning.filename).name for warning in caught] == [Path(__file__).name]


def test_values_that_occur_give_no_warning_even_if_no_row_has_them_all(labelled):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert labelled.table("can", start=-9, end=-8, where={"signal": "Speed"}).empty
        assert labelled.table("gaze", where={"source": "marker", "target": "board"}).empty
        assert len(labelled.table("gaze", where={"frame": range(480)})) < 480
        assert len(labelled.table("can", "value", where={"signal": ["Speed", "Brake"]}))
    with pytest.raises(MdmError, match="cannot hold 'first'"):
        labelled.table("can", where={"bus": "first"})


@pytest.mark.slow
def test_the_example_notebook_runs(lab, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    nbclient.execute(notebook, cwd=".")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    kinds = [kind for output in outputs for kind in output.get("data", ())]
    assert kinds.count("image/png") == 4 and kinds.count("text/html") >= 5
    assert sum("Warning" in output.get("text", "") for output in outputs) == 1  # the one that it shows on purpose
