import csv
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars
import pytest
from helpers import editing, ingested, mdm, numbered_video, refused, snapshot

from mdmcorpus import open_corpus
from mdmcorpus.export import spreadsheet
from mdmcorpus.formats.depth import read_depth
from mdmcorpus.formats.image import read_image
from mdmcorpus.geometry.pose import pose_of
from mdmcorpus.simulate.files import write_eaf

SIGNALS = ["Speed", "LongAccel", "LAT_ACC", "GPS_Latitude", "lon", "X absolute", "GPSPosN", "VIN_1", "YEAR"]


@pytest.fixture
def private():
    """A session in which everything that can be typed gives something away."""
    raw = Path("2031-05-06 secret")
    (raw / "secret logger").mkdir(parents=True)
    rows = pd.DataFrame(np.ones((3, len(SIGNALS))), pd.Index([0.0, 0.1, 0.2], name="time"), SIGNALS)
    rows.to_csv(raw / "secret logger/secret.csv")
    notes = [
        ("Activity", "parked: board"),
        ("Activity", "secret"),
        ("Gaze_markers", "marker 4"),
        ("Gaze_markers", "secret"),
    ]
    notes += [("Gaze_road", "secret street"), ("secret tier", "=1+1"), ("secret tier", " @x;-y")]
    write_eaf(raw / "secret.eaf", [(tier, n, n + 1, value) for n, (tier, value) in enumerate(notes)], None)
    with editing(raw / "session.toml") as settings:
        settings["driver"] = {"id": "secret", "glasses": "sun", "born": "2031-01-01"}
    return ingested(raw)


def test_pandas_duckdb_and_polars_read_every_table_that_the_card_lists(demo):
    card = (demo / "export/README.md").read_text(encoding="utf-8")
    tables = re.findall(r"^### (\w+)\n\n.*: ([\d,]+) in all", card, re.MULTILINE)
    assert {name for name, _ in tables} == {own.name for own in (demo / "export").iterdir() if own.is_dir()}
    for name, count in tables:
        files = (demo / "export" / name / "*.parquet").as_posix()
        sizes = (
            len(pd.read_parquet(demo / "export" / name)),
            len(polars.read_parquet(files)),
            len(duckdb.read_parquet(files).fetchall()),
        )
        assert set(sizes) == {int(count.replace(",", ""))}
    assert not any(str(demo).encode() in data for data in snapshot(demo / "export").values())


def test_positions_and_serials_stay_out_unless_asked_for(private):
    assert "GPS_Latitude" in mdm("export", "--parquet", "--csv")
    assert set(pd.read_parquet("export/can")["signal"]) == {"Speed", "LongAccel", "LAT_ACC", "YEAR"}
    assert "Latitude" not in next(Path("export/csv").glob("*.can.csv")).read_text(encoding="utf-8")
    mdm("export", "--parquet", "--gps")
    assert set(pd.read_parquet("export/can")["signal"]) == set(SIGNALS) - {"VIN_1"}
    mdm("export", "--parquet")
    assert pd.read_parquet("export/can")["signal"].nunique() == 4


def test_an_anonymised_export_gives_nothing_away(private):
    mdm("export", "--parquet", "--csv", "--splits", "--anonymise")
    for path, data in snapshot("export").items():
        text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else data.decode()
        assert not re.search("secret|2031-|YEAR", f"{path} {text}"), path
    rows = pd.read_parquet("export/annotations").dropna(subset="value")
    assert rows[["tier", "value"]].to_numpy().tolist() == [["Activity", "parked: board"], ["Gaze_markers", "4"]]
    drivers = pd.read_parquet("export/drivers")
    assert drivers["glasses"][0] == "sun"
    mdm("export", "--parquet", "--anonymise", "--out", "again")
    assert pd.read_parquet("again/drivers").equals(drivers)
    assert "would mix" in refused("export", "--parquet")
    mdm("export", "--splits", "--out", "named")
    assert "would mix" in refused("export", "--parquet", "--anonymise", "--out", "named")
    assert "no media" in refused("export", "--elan", "--anonymise", "--out", "other")


def test_an_anonymised_export_keeps_the_labels(lab):
    mdm("export", "--parquet", "--training", "--aligned", "face", "--anonymise")
    gaze, aligned = pd.read_parquet("export/gaze"), pd.read_parquet("export/aligned.parquet")
    assert (
        gaze["azimuth"].equals(lab.table("gaze")["azimuth"]) and gaze.query("source == 'road'")["target"].isna().all()
    )
    for rows in (gaze, aligned, pd.read_parquet("export/training")):
        assert not re.search("demo|driver0|road sign", rows.to_csv())


def test_csv_holds_no_formula_and_no_more_rows_than_a_sheet(private, monkeypatch):
    mdm("export", "--csv", "--table", "annotations")
    [file] = Path("export/csv").glob("*.csv")
    with file.open(encoding="utf-8-sig", newline="") as text:
        assert [row["value"] for row in csv.DictReader(text)][-2:] == ["'=1+1", "' @x;'-y"]
    file.write_text("my own sums")
    assert "has changed" in refused("export", "--csv") and file.read_text() == "my own sums"

    monkeypatch.setattr("mdmcorpus.store.writing.ROW_GROUP", 4)
    monkeypatch.setattr(spreadsheet, "SHEET_ROWS", 10)
    numbered_video("s/cam.mp4", 20)
    ingested()
    mdm("export", "s", "--csv", "--table", "frames", "--out", "cut")
    assert sorted(len(pd.read_csv(own)) for own in Path("cut/csv").glob("*.csv")) == [4, 8, 8]


def test_the_aligned_table_has_every_sessions_columns():
    for name in ("a", "b"):
        numbered_video(f"{name}/cam.mp4", 30)
        write_eaf(Path(name, "x.eaf"), [(f"tier {name}", 0.5, 2, name)], None)
    mdm("ingest", "a", "b")
    mdm("export", "--aligned", "cam")
    counts = pd.read_parquet("export/aligned.parquet").groupby("session").count()
    assert counts[["frame", "annotations.tier a", "annotations.tier b"]].to_numpy().tolist() == [
        [30, 15, 0],
        [30, 0, 15],
    ]
    assert "Choose from: cam" in refused("export", "--aligned", "roof")


def test_samples_come_with_labels_that_point_at_the_head(lab):
    mdm("export", "--samples", "picoflex", "--every", 200)
    mdm("export", "--samples", "face", "--every", 200)
    for _, row in pd.read_parquet("export/samples/picoflex/labels").iterrows():
        points = read_depth(Path("export/samples/picoflex", row["file"])).xyz[0]
        eyes = pose_of(row.filter(like="camera_").rename(lambda name: name[7:])).translation
        assert np.array_equal(points, lab.points("picoflex", row["frame"]))
        assert np.linalg.norm(points - eyes, axis=1).min() < 0.02
    row = pd.read_parquet("export/samples/face/labels").iloc[-1]
    picture = read_image(Path("export/samples/face", row["file"]))[..., ::-1]
    assert np.abs(picture - lab.image("face", row["frame"]).astype(int)).mean() < 2 and row["split"] == "train"


def test_a_driver_is_in_one_split_and_stays_there():
    def add(numbers):
        for number in numbers:
            Path(f"s{number}").mkdir()
            write_eaf(Path(f"s{number}/a.eaf"), [("t", 0, 1, "")], None)
            Path(f"s{number}/session.toml").write_text(f'driver = "d{number // 2}"')
        mdm("ingest", *(f"s{number}" for number in numbers))
        mdm("export", "--splits")
        return (
            pd.read_parquet("export/splits.parquet").drop_duplicates(["driver", "split"]).set_index("driver")["split"]
        )

    few, many = add(range(6)), add(range(6, 20))
    assert sorted(few) == ["test", "train", "validation"] and many[few.index].equals(few)
    assert many.index.is_unique and many.value_counts().to_dict() == {"train": 6, "test": 2, "validation": 2}
    assert set(open_corpus().splits((1, 0, 0))["split"]) == {"train"}
