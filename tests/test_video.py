import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import ingested, mdm, number_in, numbered_video, refused

from mdmcorpus import open_corpus

UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 4, 60)) - 1


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"options": {"bf": "3"}},
        {"pts": UNEVEN},
        {"pts": UNEVEN, "options": {"bf": "3"}},
        {
            "codec": "libx265",
            "pix_fmt": "yuv420p10le",
            "options": {"x265-params": "log-level=none:keyint=12:bframes=3"},
        },
        {"rotation": 180},
        {"format": "matroska"},
    ],
    ids=["plain", "b-frames", "uneven", "uneven b-frames", "hevc 10-bit", "upside down", "matroska"],
)
def test_frames_have_the_times_and_pictures_that_decoding_gives(style):
    numbered_video("s/cam.mp4", 60, **style)
    with av.open("s/cam.mp4") as container:
        decoded = np.array([frame.time for frame in container.decode(video=0)])
    session = ingested()
    np.testing.assert_allclose(session.table("frames")["t"], decoded - decoded[0], atol=1e-9)
    order = np.random.default_rng(0).permutation(60).tolist()
    assert [number_in(session.image("cam", frame)) for frame in order] == order


@pytest.mark.parametrize(
    ("names", "device"),
    [
        (["Back/GH010041.MP4", "Back/GH020041.MP4"], "back"),
        (["back/DCIM/100GOPRO/gx010041.mp4", "back/DCIM/101GOPRO/gx020041.mp4"], "back"),
        (["Caméra 1/GOPR0041.MP4", "Caméra 1/GP010041.MP4"], "caméra 1"),
        (["GH010041.MP4", "GH020041.MP4"], "gh010041"),
    ],
)
def test_chapters_are_one_stream_and_clutter_is_ignored(names, device):
    for index, name in enumerate(names):
        numbered_video(f"s/{name}", 30, first=30 * index)
        for clutter in (Path(name).with_suffix(".LRV").name, f"._{Path(name).name}", "Thumbs.db"):
            Path("s", name).with_name(clutter).write_bytes(b"x")
    Path("s/notes.docx").touch()
    assert "not used: notes.docx\n" in mdm("ingest", "s")
    session = open_corpus()["s"]
    np.testing.assert_allclose(session.table("frames", where={"stream": device})["t"], np.arange(60) / 30)
    assert [number_in(session.image(device, frame)) for frame in (29, 30, 59)] == [29, 30, 59]
    assert number_in(session.image(device, t=1.1)) == 33


@pytest.mark.parametrize(
    ("second", "note"), [("GH010042", "2 recordings"), ("GH030041", "chapter before back/GH030041.MP4 is missing")]
)
def test_what_follows_a_restart_or_a_missing_chapter_has_no_time_until_it_is_aligned(second, note):
    numbered_video("s/back/GH010041.MP4", 30)
    numbered_video(f"s/back/{second}.MP4", 30, first=30)
    assert note in mdm("ingest", "s")
    assert open_corpus()["s"].table("frames")["t"].notna().tolist() == [True] * 30 + [False] * 30
    assert "back:2" in refused("sync")


def test_a_file_cut_short_keeps_the_frames_that_are_whole():
    numbered_video("whole.mp4", 200, container_options={"movflags": "faststart"})
    Path("s").mkdir()
    data = Path("whole.mp4").read_bytes()
    Path("s/cam.mp4").write_bytes(data[: len(data) * 4 // 5])
    assert "cut short" in mdm("ingest", "s")
    session = open_corpus()["s"]
    last = len(session.table("frames")) - 1
    assert 50 < last < 199
    assert number_in(session.image("cam", last)) == last


def test_a_file_without_its_index_is_refused_by_name():
    numbered_video("s/cam.mp4", 30)
    Path("s/cam.mp4").write_bytes(Path("s/cam.mp4").read_bytes()[:1000])
    assert "cam.mp4: cannot be read as a video" in refused("ingest", "s")
    assert not list(Path("corpus").glob("sessions/*"))


def test_a_folder_of_sessions_is_not_taken_for_one_session():
    numbered_video("all/monday/face.mp4", 5)
    shutil.copy("all/monday/face.mp4", "all/monday/back.mp4")
    assert "RAW/*" in refused("ingest", "all")


def test_the_session_s_clock_survives_files_that_are_added_later():
    numbered_video("s/face.mp4", 5)
    ingested()
    numbered_video("s/back.mp4", 5)
    assert ingested().table("frames").groupby("stream")["t"].count().to_dict() == {"back": 0, "face": 5}
