"""Exporting to ELAN, editing there, and ingesting the edits."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pympi
import pytest
import xmlschema
from helpers import ingested, mdm, number_in, numbered_video, refused, snapshot, stored

from mdmcorpus import MdmError, open_corpus
from mdmcorpus.simulate.files import write_eaf
from mdmcorpus.store.facts import SyncFacts

SPAN = ["tier", "start", "end", "value"]


def edited(source, target=None, add=(), remove=()):
    """As an annotator would save it. `remove` holds (tier, position)."""
    eaf = pympi.Elan.Eaf(str(source))
    for tier, position in remove:
        start, end, _ = sorted(eaf.get_annotation_data_for_tier(tier))[position]
        eaf.remove_annotation(tier, (start + end) // 2)
    for tier, *span in add:
        if tier not in eaf.tiers:
            eaf.add_tier(tier)
        eaf.add_annotation(tier, *span)
    Path(target or source).parent.mkdir(exist_ok=True)
    eaf.to_file(str(target or source))
    return target or source


def spans(session):
    return session.table("annotations", SPAN).sort_values(SPAN, ignore_index=True)


def assert_same(first, second):
    assert first[["tier", "value"]].equals(second[["tier", "value"]])
    np.testing.assert_allclose(first[["start", "end"]], second[["start", "end"]], atol=1e-3, rtol=0)


@pytest.fixture
def small():
    numbered_video("s/cam.mp4", 200)
    write_eaf(Path("s/a.eaf"), [("t", 1, 2, "one"), ("t", 3, 4, "two"), ("u", 1, 5, "three")], "cam.mp4", 0.25)
    session = ingested()
    mdm("export", "--elan")
    return session


def values(session):
    return sorted(session.table("annotations")["value"])


def test_every_video_is_linked_at_its_offset(lab, truth):
    assert "--proxies" in mdm("export", "--elan")
    eaf, clocks = pympi.Elan.Eaf("export/demo.eaf"), truth["clocks"].set_index("device")
    files = lab.table("files").set_index("path")
    start = sorted(eaf.get_annotation_data_for_tier("Gaze_markers"))[0][0] / 1000
    right = truth["annotations"].query("tier == 'Gaze_markers'")["start"].min()
    assert len(eaf.media_descriptors) == 4
    for link in eaf.media_descriptors:
        path = (
            Path("export", link["RELATIVE_MEDIA_URL"]).resolve().relative_to(stored(lab).raw.path.resolve()).as_posix()
        )
        clock, origin = clocks.loc[files.loc[path, "device"]], int(link["TIME_ORIGIN"]) / 1000
        assert clock["offset"] + clock["rate"] * (files.loc[path, "start"] + start + origin) == pytest.approx(
            right, abs=0.005
        )
        assert origin >= 0 or "GH02" in path
    assert str(Path.cwd()) not in Path("export/demo.eaf").read_text(encoding="utf-8")
    assert len(eaf.controlled_vocabularies["Gaze_markers"][1]) == 21

    series = pd.read_csv("export/demo.csv", index_col=0)
    tracks = {
        own.get("name"): int(own.find("*/pos").get("col"))
        for own in ElementTree.parse("export/demo_tsconf.xml").iter("track")
    }
    assert list(series).index("yaw") + 1 == tracks["yaw"] and "speed (m/s)" in tracks
    head = lab.table("head_pose").dropna()
    assert np.interp(start + 0.2, series.index, series["yaw"]) == pytest.approx(
        np.interp(right + 0.2, head["t"], head["yaw"]), abs=0.5
    )


def test_proposals_lie_on_glances_and_never_become_labels(lab):
    before = spans(lab)
    mdm("export", "--elan")
    eaf = pympi.Elan.Eaf("export/demo.eaf")
    turns, hidden = (eaf.get_annotation_data_for_tier(name) for name in eaf.tiers if name.startswith("AUTOMATIC"))
    glances = eaf.get_annotation_data_for_tier("Gaze_markers")
    found = [
        (value, own) for start, end, value in glances for first, last, own in turns if first < (start + end) / 2 < last
    ]
    assert len(found) >= len(glances) - 1 and sum(f"{value}?" == own for value, own in found) >= len(found) / 2
    assert len(hidden) == 1
    mdm("ingest", edited("export/demo.eaf", add=[("AUTOMATIC head turns (not ground truth)", 10, 90, "3")]))
    assert spans(lab).equals(before)


def test_an_edit_changes_only_itself_and_relabels_gaze_without_tracking(lab):
    before, gaze, raw = spans(lab), lab.table("gaze"), snapshot("raw")
    kept = {step: stored(lab).record(step).folder for step in ("sync", "cap", "face", "head", "board")}
    mdm("export", "--elan")
    start, end, old = sorted(pympi.Elan.Eaf("export/demo.eaf").get_annotation_data_for_tier("Gaze_markers"))[0]
    edited("export/demo.eaf", add=[("Gaze_markers", start, end, "21")], remove=[("Gaze_markers", 0)])
    assert "has edits that the corpus lacks" in refused("export", "--elan")
    assert "1 added, 1 removed" in mdm("ingest", "export/demo.eaf")

    now, first = spans(lab), before.query("tier == 'Gaze_markers'").index[0]
    assert now.drop(first).equals(before.drop(first))
    assert_same(now.loc[[first]], before.loc[[first]].assign(value="21"))
    changed = lab.table("gaze")["target"] != gaze["target"]
    assert set(gaze["target"][changed]) == {old} and set(lab.table("gaze")["target"][changed]) == {"21"}
    assert {step: stored(lab).record(step).folder for step in kept} == kept and snapshot("raw") == raw
    assert lab.earlier_annotations().query("version == 1")[SPAN].sort_values(SPAN, ignore_index=True).equals(before)
    assert "nothing to do" in mdm("ingest", "export/demo.eaf", "raw/demo")
    mdm("export", "--elan")


@pytest.mark.parametrize("name", ["annotations.eaf", "demo.eaf"], ids=["replacing", "beside"])
def test_an_export_in_the_raw_folder_moves_and_doubles_nothing(lab, name):
    before, gaze = spans(lab), lab.table("gaze")
    mdm("export", "--elan")
    shutil.copy("export/demo.eaf", f"raw/demo/{name}")
    mdm("ingest", "raw/demo")
    assert_same(spans(lab), before)
    assert lab.table("gaze").equals(gaze)


def test_edits_of_several_people_add_up_and_a_later_saving_replaces_an_earlier(small):
    mdm("ingest", edited("export/s.eaf", "first/s.eaf", add=[("t", 5000, 5100, "a"), ("t", 5200, 5300, "b")]))
    mdm("ingest", edited("export/s.eaf", "second/s.eaf", add=[("new", 0, 100, "c")], remove=[("u", 0)]))
    assert values(small) == ["a", "b", "c", "one", "two"]
    mdm("ingest", edited("first/s.eaf", "mailed/again.eaf", remove=[("t", -1)]))
    assert values(small) == ["a", "c", "one", "two"]
    write_eaf(Path("s/a.eaf"), [("t", 1, 2, "uno"), ("t", 3, 4, "two"), ("u", 1, 5, "three")], "cam.mp4", 0.25)
    assert values(ingested()) == ["a", "c", "two", "uno"]
    assert list(small.earlier_annotations().groupby("version").size()) == [3, 5, 5, 4]


def test_rounds_of_editing_in_the_raw_folder_give_a_fresh_corpus_the_same(small):
    edited("export/s.eaf", "s/s.eaf", add=[("t", 5000, 5100, "a")], remove=[("t", 0)])
    ingested()
    mdm("export", "--elan")
    edited("export/s.eaf", "s/s.eaf", add=[("t", 6000, 6100, "b")])
    assert values(ingested()) == ["a", "b", "three", "two"]
    mdm("ingest", "s", "--corpus", "fresh")
    assert spans(open_corpus("fresh")["s"]).equals(spans(small))


def test_tiers_are_added_from_a_dataframe(small):
    rows = pd.DataFrame(
        {"tier": "mirror <&>", "start": [-0.5, 1.23456, 1.3], "end": [0.1, 2.0, 1.4], "value": [7, None, 9]}
    )
    small.add_tiers(rows)
    stored = small.table("annotations", where={"tier": "mirror <&>"})
    assert list(stored["value"]) == ["7", "", "9"] and list(stored["start"]) == list(rows["start"])
    with pytest.raises(MdmError, match="replace=True"):
        small.add_tiers(rows)
    with pytest.raises(MdmError, match="row 1"):
        small.add_tiers(rows.assign(tier="v", end=1.0))
    small.add_tiers(rows.assign(tier="T", value="x\x01\r\n=y"), replace=True)
    before = spans(small)
    assert len(before) == 7
    mdm("export", "--elan")
    mdm("ingest", "export/s.eaf", "s")
    assert spans(small).equals(before)


def test_other_files_are_refused_and_left_alone(small):
    assert "not from `mdm export --elan`" in refused("ingest", "s/a.eaf")
    shutil.copy("s/a.eaf", "export/s.eaf")
    assert "was not written by mdm" in refused("export", "--elan")


def test_proxies_join_chapters_on_the_session_clock():
    numbered_video("s/back.mp4", 90)
    numbered_video("s/face/GH010001.MP4", 30)
    numbered_video("s/face/GH020001.MP4", 30, first=30)
    write_eaf(Path("s/a.eaf"), [("t", 1.0004, 2, "one")], "face/GH010001.MP4")
    session = ingested()
    mdm("sync", "--clap", "back=1", "--clap", "face=0.8")
    before = spans(session)
    mdm("export", "--elan", "--proxies")
    with av.open("export/s.face.aligned.mp4") as container:
        pictures = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert pictures[0].max() < 20 and [number_in(own) for own in pictures[6:]] == list(range(60))
    assert pympi.Elan.Eaf("export/s.eaf").get_annotation_data_for_tier("t") == [(1200, 2200, "one")]
    mdm("ingest", edited("export/s.eaf", add=[("t", 2500, 2600, "two")]))
    assert_same(
        spans(session), pd.concat([before, pd.DataFrame([("t", 2.5, 2.6, "two")], columns=SPAN)], ignore_index=True)
    )


@pytest.mark.slow
def test_proxies_hear_the_clap_together(lab):
    mdm("export", "--elan", "--proxies")
    for name in ("back", "face", "road"):
        with av.open(f"export/demo.{name}.aligned.mp4") as container:
            frames = list(container.decode(audio=0))
        sound = np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames]))[: round(1.6 * frames[0].rate)]
        onset = frames[0].time + np.argmax(sound > 0.4 * sound.max()) / frames[0].rate
        assert onset == pytest.approx(stored(lab).facts(SyncFacts).clap, abs=0.004)


@pytest.mark.parametrize(
    "name", ["poio_example_2.3", "pympi_sample_3.0", "speach_blank", "speach_fables", "speach_test"]
)
@pytest.mark.slow
def test_real_files_survive_a_round_trip_as_valid_elan(shared, raw, name):
    shutil.copy(shared / f"real/elan/{name}.eaf", "s/a.eaf")
    before = spans(session := ingested())
    mdm("export", "--elan")
    xmlschema.XMLSchema(shared / "real/elan/EAFv3.0.xsd").validate("export/s.eaf")
    mdm("ingest", "export/s.eaf")
    assert spans(session).equals(before)
    before = session.table("annotations")
    shutil.copy("export/s.eaf", "s/a.eaf")
    mdm("ingest", "s", "--corpus", "fresh")
    after = open_corpus("fresh")["s"].table("annotations").set_index("id")
    assert_same(after.loc[before["id"]].reset_index(), before)


def test_a_labelled_session_is_valid_elan(shared, lab):
    mdm("export", "--elan")
    xmlschema.XMLSchema(shared / "real/elan/EAFv3.0.xsd").validate("export/demo.eaf")
