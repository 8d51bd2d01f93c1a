import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ingested, mdm, numbered_video, refused

from mdmcorpus.errors import MdmError
from mdmcorpus.formats import catalog
from mdmcorpus.formats.image import write_image

TIMES = np.array([0, 0.024, 0.045, 0.068, 0.09, 0.111, 0.135, 0.157, 0.18, 0.2, 0.223])


def write_frames(folder, kind):
    """Frame n is a wall at 0.5 + n / 100 m, with no return in its first pixel. Names are not padded."""
    folder.mkdir(parents=True, exist_ok=True)
    for frame in range(len(TIMES)):
        xyz = np.full((171, 224, 3), 0.5 + frame / 100, "f4")
        xyz[0, 0] = 0
        path = folder / f"{frame + 1}.{kind.split()[0]}"
        header = (
            "ply\nformat {} 1.0\nelement vertex 38304\n"
            + "".join(f"property float {axis}\n" for axis in "xyz")
            + "end_header"
        )
        if kind == "png":
            write_image(path, (xyz[..., 2] * 1000).round().astype(np.uint16))
        elif kind == "npy":
            np.save(path, np.dstack([xyz, np.ones_like(xyz)]))
        elif kind == "ply":
            np.savetxt(path, xyz.reshape(-1, 3), "%.2f", header=header.format("ascii"), comments="")
        else:
            path.write_bytes(header.format("binary_little_endian").encode() + b"\n" + xyz.tobytes())


@pytest.mark.parametrize("kind", ["png", "npy", "ply", "ply binary"])
def test_sequences_come_in_natural_order(raw, kind):
    write_frames(raw / "tof", kind)
    np.savetxt(raw / "tof/timestamps.txt", TIMES)
    session = ingested()
    depths = np.array([session.depth("tof", frame) for frame in range(len(TIMES))])
    np.testing.assert_allclose(depths[:, 5, 5], 0.5 + np.arange(len(TIMES)) / 100, atol=1e-6)
    assert np.isnan(depths[:, 0, 0]).all()


def table(header, row, scale=1e6, zero=1_563_286_400):
    return header + "".join(
        row.format(n=n, t=round((zero + t) * scale), s=f"{t:.4f}".replace(".", ",")) for n, t in enumerate(TIMES)
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (table("frame,timestamp_us\n", "{n},{t}\n"), "utf-8"),
        (table("", "{t}\n", 1e3), "utf-8"),
        (table("", "{n} {t}\n", 1e9), "utf-8"),
        (table("Frame\tTime (µs)\r\n", "{n}\t{t}\r\n"), "utf-16"),
        (table("Fahrt für Jörg\n\nTIME [s];FRAME\n", "{s};{n}\n;\n"), "cp1252"),
        (table('"frame", "timestamp"\n', '"{n}", "{t:,}"\n'), "utf-8-sig"),
    ],
)
def test_time_stamps_read_the_same_however_they_were_saved(raw, text, encoding):
    write_frames(raw / "tof/depth", "png")
    (raw / "tof/timestamps.csv").write_text(text, encoding, newline="")
    np.testing.assert_allclose(ingested().table("frames")["t"], TIMES, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("frame,timestamp_ms\n", "{n},{t}\n"), "no camera's rate"),
        (table("frame,timestamp\n", "{n},1.56329E+15\n"), "line 3: the time is missing, or not after"),
        (table("frame,timestamp\n", "{n},{t}\n") + "11,1563286400300000\n", "12 times for the 11 frames"),
        ("time;frame\n1,024;0\n1,045;1\n", "decimals or thousands"),
    ],
)
def test_doubtful_time_stamps_are_refused(raw, text, message):
    write_frames(raw / "tof/depth", "png")
    (raw / "tof/timestamps.csv").write_text(text)
    assert message in refused("ingest", raw)


def test_frames_without_times_need_a_stated_rate(raw):
    write_frames(raw / "tof", "png")
    assert "[devices.tof] fps" in refused("ingest", raw)
    (raw / "session.toml").write_text("[devices.tof]\nfps = 10\n")
    assert ingested().table("frames")["t"].iloc[-1] == 1


@pytest.mark.parametrize(
    ("name", "remedy"), [("take.rrf", "Royale SDK"), ("take.dmd", "export the microphones as WAV")]
)
def test_closed_formats_say_what_to_export(raw, name, remedy):
    (raw / name).write_bytes(b"x")
    assert remedy in refused("ingest", raw)


def test_a_closed_format_does_not_hold_up_the_rest(raw):
    (raw / "take.rrf").write_bytes(b"x")
    numbered_video(raw / "back.mp4", 3)
    assert "Royale SDK" in mdm("ingest", raw)
    assert "Royale SDK" in refused("validate")


@pytest.mark.parametrize("entry", catalog.FORMATS, ids=lambda entry: entry.name)
def test_every_declared_reader_loads(entry):
    assert all(callable(entry.reader(content)) for content in entry.readers)
    assert not (entry.readers and entry.export_first)


KINDS = {
    "GH010041.MP4": ("", "video"),
    "array.aiff": ("", "sound"),
    "depth_*.png": ("", "frames"),
    "photo.png": ("", None),
    "*.jpg": ("", None),
    "tof_time_stamps.txt": ("time,frame", "timestamps"),
    "Road Targets.csv": ("frame,u,v", "pixels"),
    "bus.asc.gz": ("", "can"),
    "bus.log": ("(1.5) can0 025#00", "can"),
    "crash.log": ("Traceback", None),
    "bus.mf4": ("MDF CAN_DataFrame", "can"),
    "decoded.mf4": ("MDF Speed", "signals"),
    "savvy.csv": ("Time Stamp,ID,LEN,D1", "can"),
    "logger.csv": ("time,speed\n0,1", "signals"),
    "tiers.txt": ("Activity\t1.0\t2.0\tdriving", "elan"),
    "notes.txt": ("It rained.", None),
}


@pytest.mark.parametrize("name", KINDS)
def test_files_are_recognised_by_name_and_then_by_content(name):
    text, kind = KINDS[name]
    if text:
        Path(name).write_text(text)
    found = catalog.recognise(Path(name))
    assert (found and found.kind) == kind


def test_scanning_a_folder_loads_no_decoder(raw):
    for name, (text, _) in KINDS.items():
        (raw / name.replace("*", "1")).write_text(text)
    code = "import sys, pathlib, mdmcorpus.ingest.layout as layout; layout.scan(pathlib.Path('s')); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"av", "can", "cantools", "cv2", "soundfile"} & set(loaded)


def test_a_new_format_needs_only_its_entry(raw, monkeypatch):
    def is_marked(file):
        return file.rows[0] == ["marked"]

    entry = catalog.Format("marked", "signals", (".mdf",), {catalog.SIGNALS: "signals.table_signals"}, sniff=is_marked)
    monkeypatch.setattr(catalog, "FORMATS", (entry, *catalog.FORMATS))
    (raw / "logger.mdf").write_text("marked\ntime,speed [m/s]\n0,3\n1,4\n")
    assert ingested().table("vehicle")["value"].tolist() == [3, 4]


def test_a_file_in_no_known_format_is_refused_with_the_known_ones():
    with pytest.raises(MdmError, match=r"frame\.exr: .* one of: \.png, \.ply, \.npy"):
        catalog.read(catalog.DEPTH_VALUES, Path("frame.exr"))
