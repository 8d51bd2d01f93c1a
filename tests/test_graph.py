"""What is declared once, and the checks on what steps read and write."""

import pickle
import subprocess
import sys
from dataclasses import replace
from graphlib import CycleError
from pathlib import Path

import pandas as pd
import pytest
from helpers import editing, mdm, refused, stored

from mdmcorpus import open_corpus
from mdmcorpus.export.catalog import EXPORTS
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs, UndeclaredInput, run_step
from mdmcorpus.graph.source import SOURCES
from mdmcorpus.graph.steps import STEPS, Step, from_on, in_order, up_to
from mdmcorpus.pipeline.pools import LocalPool
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.store.tables import TABLES

ROOT = Path(__file__).resolve().parent.parent


def test_every_declared_function_exists_and_every_table_and_source_has_its_step():
    assert all(callable(declared.load()) for declared in (*STEPS.values(), *EXPORTS))
    assert {table.step for table in TABLES.values()} == set(STEPS)
    assert {source.name for step in STEPS.values() for source in (*step.reads, *step.consults)} == set(SOURCES)
    assert all(table.made_from for table in TABLES.values() if table.step == "ingest")


def test_a_step_that_reads_what_it_has_not_declared_fails_at_once_and_changes_nothing(lab):
    board = STEPS["board"]
    forgetful = replace(board, reads=tuple(source for source in board.reads if source is not sources.lens))
    before = stored(lab).record("board")
    with LocalPool(1) as pool, pytest.raises(UndeclaredInput, match="'board' reads 'lens'"):
        run_step(stored(lab), forgetful, pool)
    assert stored(lab).record("board") == before


def test_a_step_can_neither_write_another_s_table_nor_read_from_another_process(lab):
    with pytest.raises(RuntimeError, match="belongs to the step 'gaze'"), stored(lab).writing("board", 1) as out:
        out.write("gaze", {})
    with pytest.raises(UndeclaredInput):
        pickle.dumps(Inputs(stored(lab), STEPS["board"], {}))


def test_order_and_phases_follow_from_what_a_new_step_reads(monkeypatch):
    steps = in_order([Step("nods", 1, "", (sources.head_pose,)), *STEPS.values()])
    assert list(steps).index("nods") == list(steps).index("head") + 1
    monkeypatch.setattr("mdmcorpus.graph.steps.STEPS", steps)
    assert [step.name for step in from_on("reference")] == ["reference", "head", "nods", "gaze"]
    assert [step.name for step in up_to("cap")] == ["ingest", "rig", "cap_model", "cap"]
    with pytest.raises(CycleError):
        in_order([*steps.values(), replace(STEPS["cap"], reads=(sources.head_pose,))])


def rig(**sections):
    lens = {"size": [64, 48], "fx": 50, "fy": 50, "cx": 32, "cy": 24}
    cameras = dict.fromkeys(("back", "front", "driver"), lens)
    return RigSettings.model_validate({"tag_size": 0.03, "cap": {"tags": [0]}, "cameras": cameras} | sections)


def test_roles_default_to_the_usual_names_and_follow_the_road_camera():
    usual = rig(board={"tag": 9})
    assert (usual.road_camera, usual.board.camera, usual.cabin.camera) == ("road",) * 3
    assert (usual.cap.camera, usual.face.camera, usual.survey.camera) == ("back", "face", "survey")
    named = rig(board={"tag": 9}, road={"camera": "Front"})
    assert (named.road_camera, named.board.camera, named.cabin.camera) == ("front",) * 3
    assert rig(board={"tag": 9, "camera": "front"}).road_camera == "front"
    with pytest.raises(ValueError, match=r"face.camera is 'drivr', which has no section"):
        rig(face={"camera": "drivr"})


@pytest.mark.slow
def test_cameras_of_any_name_give_the_same_labels(lab):
    names = {"back": "rear", "road": "ahead", "face": "driver"}
    gaze = lab.table("gaze").drop(columns="stream")
    with editing("rig/rig.toml") as settings:
        settings["cameras"] = {
            (names | {"survey": "phone"}).get(name, name): lens for name, lens in settings["cameras"].items()
        }
        del settings["board"]["camera"]
        settings["cap"]["camera"] = "rear"
        settings |= {"road": {"camera": "ahead"}, "face": {"camera": "driver"}, "survey": {"camera": "phone"}}
    for old, new in names.items():
        Path("raw/demo", old).rename(Path("raw/demo", new))
        Path(f"rig/reference/{old}.jpg").rename(f"rig/reference/{new}.jpg")
    with editing("raw/demo/session.toml") as settings:
        settings["clock"] = "rear"
    eaf = Path("raw/demo/annotations.eaf")
    eaf.write_text(eaf.read_text().replace("face", "driver"))
    assert "survey camera: calibrated" not in mdm("run", "raw/demo", "--rig", "rig", "--corpus", "renamed")
    found = open_corpus("renamed")["demo"].table("gaze").drop(columns="stream")
    pd.testing.assert_frame_equal(found, gaze, atol=0.02, rtol=1e-3)

    eaf.unlink()
    mdm("run", "raw/demo", "--corpus", "renamed")
    mdm("export", "--elan", "--corpus", "renamed")
    assert "driver/" in Path("export/demo.eaf").read_text().split("RELATIVE_MEDIA_URL")[1]


def test_an_export_s_options_come_from_its_declaration(demo):
    text = mdm("export", "--help")
    assert all(f"--{kind.option}" in text for kind in EXPORTS)
    assert "--samples or --elan" in refused("export")
    assert "Leave out --elan, or --anonymise" in refused("export", "--proxies", "--anonymise")


MISTAKES = """
from mdmcorpus.geometry.pose import Pose
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.store.facts import CameraFacts
from mdmcorpus.store.session import SessionFolder

def step(inputs: Inputs, session: SessionFolder, pose: Pose) -> None:
    pose.no_such_method()  # wrong
    pose.rotation.as_quaternion()  # wrong
    session.facts(CameraFacts).shape  # wrong
    inputs.get(sources.cap_pose).no_such_method()  # wrong
    inputs.get(sources.lens)  # wrong
    inputs.get(sources.protocol_tier, "marker")  # wrong
    inputs.table("cap_pose")  # wrong
    inputs.get(sources.placements, "road").dropna()
"""


@pytest.mark.slow
def test_mypy_catches_mistakes_in_poses_facts_and_inputs(tmp_path):
    pytest.importorskip("mypy")
    (file := tmp_path / "mistakes.py").write_text(MISTAKES)
    found = subprocess.run([sys.executable, "-m", "mypy", file], cwd=ROOT, capture_output=True, text=True).stdout
    lines = {int(line.split(":")[1]) for line in found.splitlines() if "mistakes.py" in line and ": error:" in line}
    assert lines == {number for number, line in enumerate(MISTAKES.splitlines(), 1) if line.endswith("# wrong")}
