import shutil
from pathlib import Path

import numpy as np
import pympi
import pytest
import soundfile
from helpers import editing, ingested, mdm, refused, run, stored

from mdmcorpus import open_corpus
from mdmcorpus.simulate import sound
from mdmcorpus.simulate.files import SOUND_RATE, write_video
from mdmcorpus.simulate.hard_sound import judge_clock, judged, write_hard_session
from mdmcorpus.store.clocks import Clock, Stretch

HERE = (0, 0, 0)
# Seeds and recorders that may be refused: nobody talks and it misses the only clap, which leaves two slams of a door.
NO_CLAP_OR_TALK = {(3, "b")}


def record(path, sources, offset, seconds=20, rate=1.0, **troubles):
    recorder = sound.Recorder((0.2, 0.3, 0), offset, rate, seconds, **troubles)
    rng = np.random.default_rng(list(Path(path).name.encode()))
    if Path(path).suffix == ".wav":
        soundfile.write(path, recorder.record(sources, rng), sound.RATE)
    else:
        frames = (np.zeros((16, 16), np.uint8) for _ in range(10 * seconds))
        write_video(Path(path), frames, 10, recorder.record(sources, rng, SOUND_RATE) if sources else None)
    return recorder


@pytest.fixture
def sources():
    rng = np.random.default_rng(0)
    return [sound.clap(rng, HERE, 3), sound.clap(rng, HERE, 6.5), sound.speech(rng, HERE, -5, 60)]


def offsets():
    return open_corpus()["s"].table("clocks").groupby("device")["offset"].first().to_dict()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_hard_cases_are_aligned_and_unrelated_ones_refused(seed):
    truth = write_hard_session(Path("s"), seed, 40)
    session = ingested()
    code, text = run("sync")
    for name, verdict in judged(stored(session), truth).items():
        recorder = truth[name]
        if recorder is None:
            assert verdict.outcome == "unrelated"
        elif (seed, name) in NO_CLAP_OR_TALK:
            assert verdict.outcome in ("good", "refused")
        else:
            assert verdict.outcome == "good"
        if verdict.outcome == "good" and recorder.drops:
            assert verdict.timed_share > 0.75
        elif verdict.outcome == "good":
            assert verdict.timed_share == 1
            assert verdict.error < 0.002
        assert (f"--clap {name}=" in text) == (verdict.outcome != "good")
    assert bool(code) == ("--clap" in text)


@pytest.mark.parametrize(
    ("true_and_stated_errors", "outcome"),
    [
        ([(0.001, 0.002)], "good"),
        ([(0.003, 0.002)], "understated"),
        ([(0.02, 0.002)], "wrong"),
        ([(0.04, 0.05)], "flagged"),
        ([(0.06, 0.05)], "wrong"),
        ([(0.04, 0.002), (0.04, 0.05)], "wrong"),  # one stretch's stated error does not cover for another's
        ([(np.nan, np.nan)], "refused"),
    ],
)
def test_a_clock_is_judged_by_the_error_that_it_states(true_and_stated_errors, outcome):
    clock = Clock(
        Stretch("b", start=10 * row, offset=true_error, rate=1, error=stated_error)
        for row, (true_error, stated_error) in enumerate(true_and_stated_errors)
    )
    assert judge_clock(clock, sound.Recorder(HERE, offset=0, rate=1, seconds=20)).outcome == outcome
    assert judge_clock(clock, None).outcome == ("unrelated" if outcome == "refused" else "wrong")


def test_drift_comes_from_the_whole_recording(raw, sources):
    record(raw / "a.wav", sources, 0, 50)
    record(raw / "b.wav", sources, -2, 50, rate=1.00014)
    session = ingested()
    mdm("sync")
    clock = session.table("clocks", where={"device": "b"})
    assert len(clock) == 1
    assert clock["offset"][0] == pytest.approx(-2, abs=2e-4)
    assert clock["rate"][0] == pytest.approx(1.00014, abs=4e-6)
    assert clock["error"][0] < 0.003


@pytest.mark.parametrize("lost", [0.021, 0.3, 2.0])
def test_dropped_samples_start_a_new_stretch(raw, sources, lost):
    record(raw / "a.wav", sources, 0, 50)
    recorder = record(raw / "b.wav", sources, 1, 45, drops=((28, lost),))
    session = ingested()
    mdm("sync")
    device_times = np.arange(0, 45, 0.1)
    errors = stored(session).clock("b").to_session(device_times) - recorder.session_time(device_times)
    assert np.nanmax(np.abs(errors)) < 0.002
    assert np.isfinite(errors).mean() > 0.75


def test_devices_that_share_no_clap_are_chained(raw, sources):
    record(raw / "b.wav", sources, 10)
    record(raw / "c.wav", sources, -1, 35)
    record(raw / "a.wav", sources, 0, 5)
    session = ingested()
    mdm("sync")
    assert offsets() == pytest.approx({"a": 0, "b": 10, "c": -1}, abs=0.002)
    assert session.table("clocks", where={"device": "b"})["via"][0] == "c"


def test_a_restarted_camera_has_two_clocks(raw, sources):
    record(raw / "back/GH010001.MP4", sources, 0, 12)
    record(raw / "back/GH010002.MP4", sources, 17.25, 12)
    record(raw / "mic.wav", sources, -1, 35)
    session = ingested()
    mdm("sync")
    np.testing.assert_allclose(session.table("frames")["t"], np.r_[0:12:0.1, 17.25:29.2:0.1], atol=0.002)


def test_a_silent_device_is_null_until_its_clap_is_given_and_that_is_kept(raw, sources):
    record(raw / "back.mp4", sources, 0)
    record(raw / "road.mp4", [], 0)
    session = ingested()
    assert "clap that is at 3.00 s in 'back': mdm sync s --clap road=SECONDS" in refused("sync")
    assert session.table("frames", where={"stream": "road"})["t"].isna().all()
    assert "--clap road=SECONDS" in refused("sync")
    assert "from 0 to 20" in refused("sync", "s", "--clap", "road=99")
    mdm("sync", "s", "--clap", "Road=0:04,5")
    record(raw / "mic.wav", sources, 1)
    mdm("run", raw)
    assert offsets() == pytest.approx({"back": 0, "road": -1.5, "mic": 1}, abs=0.003)
    mdm("sync", "s", "--clap", "back=6.5", "--clap", "road=7")
    assert offsets()["road"] == pytest.approx(-0.5)


def test_a_silent_session_clock_needs_only_its_own_clap(raw, sources):
    record(raw / "back.mp4", [], 0)
    record(raw / "a.wav", sources, 1)
    record(raw / "b.wav", sources, -2)
    with editing(raw / "session.toml") as settings:
        settings["claps"] = {"back": 3.0}
    mdm("run", raw)
    assert offsets() == pytest.approx({"back": 0, "a": 1, "b": -2}, abs=0.003)


def test_elan_s_offsets_are_a_fallback_and_a_check(raw, sources):
    eaf = pympi.Elan.Eaf()
    for name, heard, offset, origin in (("face", sources, 1, 2000), ("back", sources, 0, 3400), ("road", [], 2, 1000)):
        record(raw / f"{name}.mp4", heard, offset)
        eaf.add_linked_file(f"file:///lab/{name}.mp4", mimetype="video/mp4", time_origin=origin)
    eaf.to_file(str(raw / "annotations.eaf"))
    assert "ELAN's offset of face against back is 0.40 s from what sync found" in mdm("run", raw)
    assert offsets() == pytest.approx({"back": 0, "face": 1, "road": 2.4}, abs=0.003)


def test_the_depth_camera_sees_the_clap_between_two_frames(demo, truth):
    for device in ("back", "picoflex"):
        shutil.copytree(demo / "raw/demo" / device, f"s/{device}")
    mdm("run", "s")
    assert offsets()["picoflex"] == pytest.approx(truth["clocks"].set_index("device")["offset"]["picoflex"], abs=0.006)
