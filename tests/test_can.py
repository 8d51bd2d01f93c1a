import sys
from types import SimpleNamespace

import asammdf
import can
import cantools
import numpy as np
import pytest
from helpers import editing, ingested, mdm, refused
from hypothesis import given
from hypothesis import strategies as st

from mdmcorpus import open_corpus
from mdmcorpus.formats import dewesoft
from mdmcorpus.formats.dbc import decode_signals

DBC = """VERSION ""

BO_ 37 Wheels: 4 ECU
 SG_ Left : 0|16@1+ (0.01,0) [0|0] "km/h" ECU
 SG_ Right : 16|16@1+ (0.01,0) [0|0] "km/h" ECU

BO_ 2147484000 Steer: 2 ECU
 SG_ Whole : 0|8@1- (1,0) [0|0] "deg" ECU
 SG_ Fraction : 8|8@1+ (0.1,0) [0|0] "deg" ECU
"""
# Time, bus, id, extended, payload. Bus 1 uses id 37 for something else.
FRAMES = [(0, 0, 37, False, b"\x10\x0e\x20\x1c"), (0.01, 1, 37, False, b"\xff" * 4), (0.02, 0, 352, True, b"\xfe\x05")]


def write_log(path, frames=FRAMES):
    if path.suffix == ".csv":
        rows = [
            f"{round(5e6 + t * 1e6)},{key:08X},{wide},Rx,{bus},{len(data)},{data.hex(',')}"
            for t, bus, key, wide, data in frames
        ]
        path.write_text("\n".join(["Time Stamp,ID,Extended,Dir,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8", *rows]))
        return
    with can.Logger(path) as log:
        for t, bus, key, wide, data in frames:
            log(can.Message(1.7e9 + t, key, is_extended_id=wide, data=data, channel=bus + (path.suffix == ".mf4")))


@pytest.mark.parametrize("name", ["a.asc", "a.blf", "a.log", "a.log.gz", "a.trc", "a.mf4", "a.csv"])
def test_every_log_format_decodes_alike_on_the_bus_that_the_dbc_fits(raw, name):
    write_log(raw / name)
    (raw / "car.dbc").write_text(DBC)
    assert "1 CAN frames on bus 1; 1 of them, with 1 ids, not decoded" in mdm("ingest", raw)
    rows = open_corpus()["s"].table("can")
    assert rows[["bus", "signal", "value"]].values.tolist() == [
        [0, "Left", 36],
        [0, "Right", 72],
        [0, "Whole", -2],
        [0, "Fraction", 0.5],
    ]
    np.testing.assert_allclose(rows["t"], [0, 0, 0.02, 0.02], atol=1e-5)


def test_settings_choose_buses_and_standard_signals(raw):
    write_log(raw / "a.log")
    (raw / "car.dbc").write_text(DBC)
    with editing("lab.toml") as lab:
        lab["can"] = {"signals": {"speed": {"signals": ["Left", "Wheels.Right"], "combine": "mean"}}}
    with editing(raw / "session.toml") as own:
        own["can"] = {"signals": {"steering": {"signals": ["Whole", "Fraction"]}}}
    assert ingested().table("vehicle").set_index("signal")["value"].to_dict() == pytest.approx(
        {"speed": 15, "steering": -1.5}
    )
    (raw / "session.toml").write_text('[can.buses]\n1 = ["CAR.dbc"]\n')
    assert set(ingested().table("can")["bus"]) == {1}
    (raw / "session.toml").write_text('[can.signals.brake]\nsignals = ["Lefty"]\n')
    assert "Did you mean 'Left'" in refused("ingest", raw)


def test_a_faulty_line_costs_its_own_message_and_a_better_dbc_needs_no_log(raw, monkeypatch):
    write_log(raw / "a.log")
    (raw / "car.dbc").write_text(DBC.replace("0|8@1-", "0|8@") + 'CM_ "no semicolon"\n')
    assert "car.dbc, line 7: the message Steer is faulty" in mdm("ingest", raw)
    assert set(open_corpus()["s"].table("can")["message"]) == {"Wheels"}
    (raw / "car.dbc").write_text(DBC)
    monkeypatch.delattr(can, "LogReader")
    assert set(ingested().table("can")["message"]) == {"Wheels", "Steer"}


@st.composite
def messages(draw):
    size, lines, floats = draw(st.sampled_from([8, 12, 64])), [' SG_ Switch M : 0|2@1+ (1,0) [0|0] "" X'], []
    for index in range(4):
        is_float, little = draw(st.booleans()), draw(st.booleans())
        length = draw(st.sampled_from([32] + [64] * (size > 8)) if is_float else st.integers(1, min(64, 8 * size - 8)))
        first = draw(st.integers(8, 8 * size - length))
        layout = f"{first if little else first ^ 7}|{length}@{int(little)}{draw(st.sampled_from('+-'))}"
        lines.append(f' SG_ S{index} m{index} : {layout} ({draw(st.sampled_from([1, 0.25, -3]))},7) [0|0] "" X')
        floats += [f"SIG_VALTYPE_ 1 S{index} : {length // 32};"] * is_float
    return cantools.database.load_string(
        "\n".join(['VERSION ""', f"BO_ 1 M: {size} X", *lines, *floats]), "dbc"
    ).messages[0]


@given(message=messages(), seed=st.integers(0, 999))
def test_decoding_by_column_equals_cantools(message, seed):
    data = np.random.default_rng(seed).integers(0, 256, (24, message.length), np.uint8)
    ours = [{} for _ in data]
    for signal, rows, values in decode_signals(message, data):
        for row, value in zip(rows, values):
            ours[row][signal.name] = value
    for own, payload in zip(ours, data):
        assert own == pytest.approx(message.decode(payload.tobytes()), rel=1e-12, nan_ok=True)


@pytest.mark.parametrize(
    "text",
    [
        "Time [s],Speed [km/h],Gear\n0.5,36,D\n1,,D\n1.5,72,D\n",
        "Export\n\ntime_ms;Speed\nms;km/h\n500;36,0\n1500;72,0\n",
    ],
)
def test_decoded_tables_are_on_their_folder_s_clock(raw, text):
    (raw / "logger").mkdir()
    (raw / "logger/signals.csv").write_text(text)
    assert ingested().table("vehicle")[["t", "value"]].values.tolist() == [[0.5, 10], [1.5, 20]]


def test_numbers_in_any_spelling_and_a_broken_cell_is_not_a_comment(raw):
    (raw / "log.csv").write_text("time;Steering (deg)\n1;(1,5)\n2;2,5-\n\uff13;1.200,5\nTotal;9\n", encoding="utf-8")
    assert ingested().table("vehicle")[["t", "value"]].values.tolist() == [[1, -1.5], [2, -2.5], [3, 1200.5]]
    for cell in ("#DIV/0!", "inf"):
        (raw / "log.csv").write_text(f"time,Speed\n1,2\n{cell},3\n")
        assert f"line 3: {cell!r} is not a number" in refused("ingest", raw)


def test_decoded_mdf(raw):
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(np.array([36.0, 72]), np.array([0.5, 1.5]), name="Speed", unit="km/h")])
        file.save(raw / "signals.mf4")
    assert ingested().table("vehicle")[["t", "value"]].values.tolist() == [[0.5, 10], [1.5, 20]]


@pytest.mark.parametrize(
    ("system", "machine", "message"),
    [
        ("Linux", "x86_64", "needs the daq extra"),
        ("Windows", "AMD64", "needs the daq extra"),
        ("Darwin", "arm64", "only on Windows and on x86-64 Linux"),
        ("Linux", "aarch64", "only on Windows and on x86-64 Linux"),
    ],
)
def test_a_missing_extra_is_named_where_it_would_help(raw, monkeypatch, system, machine, message):
    (raw / "drive.d7d").write_bytes(b"x")
    monkeypatch.setitem(sys.modules, "dwdatareader", None)
    monkeypatch.setattr(dewesoft, "platform", SimpleNamespace(system=lambda: system, machine=lambda: machine))
    assert message in refused("ingest", raw)


def test_fast_dewesoft_channels_are_microphones(raw, monkeypatch):
    """No public file has such channels, so a stand-in plays the vendor's library."""

    def channel(index, rate):
        def scaled(start=0, count=None):
            times = (np.arange(6 * rate) / rate)[int(start * rate) :][:count]
            return times, times

        about = {"name": f"c{index}", "unit": "", "channel_type": 0, "array_size": 1, "number_of_samples": 6 * rate}
        return SimpleNamespace(index=index, sample_rate=rate, scaled=scaled, **about)

    class File(dict):
        def __enter__(self):
            return {0: channel(0, 8000), 1: channel(1, 10)}

        def __exit__(self, *_):
            pass

    (raw / "drive.dxd").write_bytes(b"x")
    monkeypatch.setitem(sys.modules, "dwdatareader", SimpleNamespace(DWFile=lambda path: File()))
    session = ingested()
    assert set(session.table("can")["signal"]) == {"c1"}
    np.testing.assert_allclose(session.sound("drive", 0.5, 5.9)[0][:, 0], np.arange(4000, 47200) / 8000, atol=1e-6)
