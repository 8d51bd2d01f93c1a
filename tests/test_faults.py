import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import ingested, mdm, numbered_video, refused, snapshot, stored

from mdmcorpus import MdmError, open_corpus
from mdmcorpus.simulate.files import write_eaf

# Dies without any cleaning up, at the given call that makes a write final.
KILLED = """
import os, sys
from mdmcorpus.cli import main
left = int(sys.argv[1])
def dying(call):
    def wrapped(*arguments, **options):
        global left
        if (left := left - 1) < 0:
            os._exit(9)
        return call(*arguments, **options)
    return wrapped
os.replace, os.rmdir = dying(os.replace), dying(os.rmdir)
main(sys.argv[2:])
"""


def annotate(value):
    write_eaf(Path("s/a.eaf"), [("tier", 0, 0.5, value)], None)
    Path("s/a.bak").unlink(missing_ok=True)


@pytest.fixture
def small():
    numbered_video("s/cam.mp4", 20)
    annotate("old")
    mdm("run", "s")
    return open_corpus()["s"]


def values():
    return list(open_corpus()["s"].table("annotations")["value"]), list(pd.read_parquet("export/annotations")["value"])


@pytest.mark.parametrize("moment", (1, 2, 3, 4, 6))  # around the commits of two steps, and in the export
@pytest.mark.slow
def test_a_kill_leaves_the_old_or_the_new_and_the_next_run_finishes(small, moment):
    annotate("new")
    assert subprocess.run([sys.executable, "-c", KILLED, str(moment), "run", "s"], capture_output=True).returncode == 9
    kept = [pd.read_parquet(stored(small).file(name))["value"][0] for name in ("statements", "annotations")]
    assert kept == ["new" if moment > commit else "old" for commit in (1, 4)]
    assert pd.read_parquet("export/annotations")["value"][0] == "old"
    mdm("run", "s")
    assert values() == (["new"], ["new"])
    assert mdm("validate") == "No problems found.\n"


@pytest.mark.parametrize("moment", [0, 5, 10])
def test_a_full_disk_leaves_the_store_as_it_was(small, monkeypatch, moment):
    before, calls = snapshot("corpus"), iter(range(99))

    def fsync(descriptor):
        if next(calls) >= moment:
            raise OSError(28, "No space left on device")

    annotate("new")
    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left on device" in refused("ingest", "s")
    assert snapshot("corpus") == before


@pytest.mark.slow
def test_two_commands_on_one_corpus(small):
    annotate("new")
    runs = [
        subprocess.Popen([sys.executable, "-m", "mdmcorpus", "run", "s"], stdout=subprocess.PIPE, text=True)
        for _ in "ab"
    ]
    texts = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum("s: ingest" in text for text in texts) == 1
    assert values() == (["new"], ["new"])


@pytest.mark.parametrize(
    ("name", "data"), [("a.eaf", b"<broken"), ("session.toml", b"[driver"), ("mic.wav", b""), ("bus.asc", b"")]
)
def test_a_broken_input_is_named_and_changes_nothing(small, name, data):
    before = snapshot("corpus")
    Path("s", name).write_bytes(data)
    assert name in refused("ingest", "s")
    assert snapshot("corpus") == before


def test_one_bad_session_does_not_stop_the_others(small):
    shutil.copytree("s", "t")
    assert "nowhere: does not exist" in refused("run", "nowhere", "t")
    assert set(pd.read_parquet("export/frames")["session"]) == {"s", "t"}


def test_raw_files_are_never_changed(demo):
    before = snapshot(demo / "raw/demo/back")
    shutil.copytree(demo / "raw/demo/back", "s/back")
    mdm("run", "s")
    assert list(snapshot("s").values()) == [before[demo / "raw/demo" / path.relative_to("s")] for path in snapshot("s")]
    assert "never written to" in refused("ingest", "s", "--corpus", "s/corpus")


def test_a_changed_raw_file_is_not_served(small):
    numbered_video("s/cam.mp4", 25, first=100)
    with pytest.raises(MdmError, match=r"cam\.mp4 has changed"):
        small.image("cam", 0)
    assert "stale:   ingest, sync" in mdm("status")
    assert "mdm ingest" in refused("sync")
    assert "cam.mp4 is changed" in refused("validate")
    assert len(ingested().table("frames")) == 25


def test_moved_raw_data_needs_one_command_and_no_work(lab):
    Path("raw").rename("disk")
    assert "mdm ingest" in mdm("status")
    mdm("ingest", "disk/demo")
    assert "nothing to do" in mdm("label")
    assert lab.image("back", 300).shape == (540, 960, 3)


def test_a_session_folder_is_self_contained(demo, small):
    shutil.copytree(demo / "corpus/sessions/demo", "corpus/sessions/demo")
    assert "nothing to do" in mdm("label", "demo")
    with pytest.warns(UserWarning, match="not been made yet for s"):
        assert set(open_corpus().table("gaze")["session"]) == {"demo"}


def test_a_stored_session_is_not_replaced_by_another_or_by_a_part_of_itself(small):
    numbered_video("elsewhere/s/cam.mp4", 9)
    assert "another session named 's'" in refused("ingest", "elsewhere/s")
    Path("s/cam.mp4").unlink()
    assert "no longer has cam.mp4" in refused("ingest", "s")
    assert len(small.table("frames")) == 20


@pytest.mark.parametrize("cut", [False, True], ids=["flipped", "cut short"])
def test_a_damaged_table_is_never_served_and_is_made_again(lab, cut):
    wanted, file = lab.table("head_pose"), stored(lab).file("head_pose")
    data = bytearray(file.read_bytes())
    columns = pq.read_metadata(file).row_group(0)
    middle = columns.column(columns.num_columns // 2)
    data[middle.data_page_offset + middle.total_compressed_size // 2] ^= 1  # among the values, not in a header
    file.write_bytes(data[: len(data) - 100 * cut])
    with pytest.raises(MdmError):
        lab.table("head_pose")
    assert "'head_pose' is damaged" in refused("validate", "--repair")
    mdm("label")
    pd.testing.assert_frame_equal(lab.table("head_pose"), wanted)


@pytest.mark.parametrize("text", ["mine", "a note on mdm.export=x; and more"])
def test_an_export_touches_only_its_own_files(small, text):
    Path("export/frames/_notes.txt").write_text("mine")
    pd.DataFrame({"mine": ["A", text, "z"]}).to_parquet("export/can/part-s.parquet", compression=None)
    before = snapshot("export")
    assert "was not written by mdm" in refused("export", "--parquet")
    assert snapshot("export") == before


@pytest.mark.parametrize("name", ["_first", "a b=c", "Jörg's [1]"])
def test_odd_session_names_stay_inside_the_corpus_and_reach_the_export(name):
    numbered_video(Path(name, "cam.mp4"), 3)
    mdm("run", f"{name}/../{name}/.")
    assert set(pd.read_parquet("export/frames")["session"]) == {name}
    assert "no session" in refused("sync", f"../sessions/{name}")


def test_a_later_format_is_refused(small):
    Path("corpus/corpus.json").write_text(json.dumps({"format": 99}))
    assert "Upgrade mdmcorpus" in refused("status")


def test_the_driver_s_details_are_kept(raw):
    annotate("x")
    (raw / "session.toml").write_text("[driver]\nid = 7\nglasses = true\nage = 31\nlicensed = 2014-05-01\n")
    row = ingested().table("drivers").iloc[0]
    assert (row.driver, row.glasses, json.loads(row.details)) == ("7", "clear", {"age": 31, "licensed": "2014-05-01"})
