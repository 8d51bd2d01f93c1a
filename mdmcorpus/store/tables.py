"""Every table, declared once. Parquet schemas, `schemas/` and the manual's reference page come from here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import pyarrow as pa

from mdmcorpus.errors import unknown

TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "bytes": pa.binary(),
    "numbers": pa.list_(pa.float32()),
    "time": pa.float64(),  # session time, which is not stored: it comes from `device_<name>` and `clocks`
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    about: str
    unit: str = ""

    @property
    def field(self) -> pa.Field:
        return pa.field(self.name, TYPES[self.type], metadata={"about": self.about, "unit": self.unit})


@dataclass(frozen=True)
class Table:
    name: str
    step: str  # its only writer
    row: str
    declared: tuple[Column, ...]
    exported: bool = True
    made_from: tuple[str, ...] = ()  # for ingest: the kinds of raw file, and the sections of `session.toml`

    @cached_property
    def times(self) -> list[str]:
        return [column.name for column in self.declared if column.type == "time"]

    @cached_property
    def texts(self) -> list[str]:
        return [column.name for column in self.declared if column.type == "text"]

    @cached_property
    def clock(self) -> str:
        """The column that names the device whose time a row is in."""
        return "stream" if STREAM in self.declared else "device"

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        twins = (Column(f"device_{name}", "number", f"`{name}` on the device's own clock", "s") for name in self.times)
        return (*self.declared, *twins)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([column.field for column in self.columns], {"mdm.table": self.name, "mdm.row": self.row})

    @cached_property
    def stored(self) -> pa.Schema:
        return pa.schema([field for field in self.schema if field.name not in self.times], self.schema.metadata)

    def column_lines(self) -> Iterator[str]:
        """The columns as a Markdown table."""
        yield "| column | type | unit | meaning |\n| --- | --- | --- | --- |"
        for (kind, unit, about), columns in groupby(self.declared, attrgetter("type", "unit", "about")):
            yield f"| {', '.join(f'`{column.name}`' for column in columns)} | {kind} | {unit} | {about} |"


def _position(about: str, prefix: str = "") -> tuple[Column, ...]:
    return tuple(Column(prefix + axis, "number", about, "m") for axis in "xyz")


def _pose(name: str) -> tuple[Column, ...]:
    rotation = (Column(f"q{axis}", "number", f"rotation of `{name}`") for axis in "xyzw")
    return (*_position(f"position of `{name}`"), *rotation)


def _table(
    name: str, step: str, row: str, *columns: Column, exported: bool = True, made_from: tuple[str, ...] = ()
) -> tuple[str, Table]:
    return name, Table(name, step, row, columns, exported, made_from)


PICTURE_FILES = ("video", "depth", "grey", "timestamps", "settings.devices")
SIGNAL_FILES = ("can", "dbc", "signals", "settings.can")

STREAM = Column("stream", "text", "the device that recorded it")
DEVICE = Column("device", "text", "the device whose clock it is on")
FRAME = Column("frame", "integer", "position in the stream, from 0")
T = Column("t", "time", "session time", "s")
SPAN = Column("start", "time", "session time", "s"), Column("end", "time", "session time, not included", "s")
BUS = Column("bus", "integer", "the bus, from 0; null for a signal that came already decoded")
TAG = Column("tag", "integer", "the tag's number in its family")
TAG_SIZE = Column("size", "number", "side of its black square", "m")
POSITION_SD = Column("position_sd", "number", "expected RMS error of the position", "m")
ROTATION_SD = Column("rotation_sd", "number", "expected RMS error of the rotation", "deg")
N_TAGS = Column("n_tags", "integer", "tags that the pose rests on")
FIT_ERROR = Column("fit_error", "number", "RMS distance of the tags' edges from the model", "px")
CLOCK = (
    DEVICE,
    Column("start", "number", "device time from which the row holds", "s"),
    Column("offset", "number", "`t = offset + rate * device time`; null when the device is not aligned", "s"),
    Column("rate", "number", "session seconds in a device second"),
    Column("method", "text", "`reference`, `sound`, `sight`, `motion`, `hand`, `elan` or `none`"),
    Column("via", "text", "the device that it was aligned to"),
    Column("error", "number", "estimate of the largest error in this stretch", "s"),
)
ANNOTATION = (
    Column("tier", "text", "as the file has it"),
    *SPAN,
    Column("value", "text", "as the file has it"),
    Column("parent_tier", "text", "the tier it depends on"),
    Column("participant", "text", "as the tier states"),
    Column("annotator", "text", "as the tier states"),
    Column("file", "text", "that its tier came from, relative to the raw session folder"),
    Column("device", "text", "the device of the linked media; null when the file is on the session's clock"),
    Column("id", "text", "stays the same until the annotation is edited"),
)

TABLES = dict([
    _table(
        "files", "ingest", "raw file, or folder of frames",
        Column("path", "text", "relative to the raw session folder"),
        Column("kind", "text", "such as `video`, `sound`, `depth`, `grey`, `can`, `signals` or `elan`"),
        DEVICE,
        Column("recording", "integer", "which of the device's recordings it is part of; chapters share one"),
        Column("start", "number", "device time of its first sample", "s"),
        Column("duration", "number", "its length", "s"),
        Column("first_frame", "integer", "the stream's `frame` of its first frame"),
        Column("channels", "integer", "its sound channels"),
        Column("first_channel", "integer", "the device's `channel` of its first one"),
        Column("sample_rate", "integer", "of its sound", "Hz"),
        Column("fingerprint", "text", "a digest of its size and of samples of its bytes"),
        exported=False, made_from=(*PICTURE_FILES, "sound"),
    ),
    _table(
        "frames", "ingest", "video or depth frame", STREAM, FRAME, T,
        Column("pts", "integer", "time stamp in its video file"),
        Column("keyframe", "boolean", "whether it decodes without other frames"),
        made_from=PICTURE_FILES,
    ),
    _table(
        "audio", "ingest", "sound channel of a recording", STREAM,
        Column("channel", "integer", "from 0"), Column("sample_rate", "integer", "on the device's clock", "Hz"), *SPAN,
        made_from=("video", "sound"),
    ),
    _table(
        "statements", "ingest", "thing that an ELAN file says", *ANNOTATION,
        Column("says", "text", "an annotation is `added`, `kept` or `removed`; a tier and its value are `allowed`"),
        Column("document", "text", "`raw`, or the export that the file was edited from"),
        exported=False, made_from=("elan",),
    ),
    _table(
        "elan_links", "ingest", "recording that an ELAN file links",
        Column("file", "text", "the ELAN file"), DEVICE,
        Column("origin", "number", "device time at the file's time 0", "s"),
        Column("stated", "boolean", "whether the link has a `TIME_ORIGIN`"),
        exported=False, made_from=("elan",),
    ),
    _table(
        "can_frames", "ingest", "CAN data frame", T, BUS,
        Column("id", "integer", "with bit 31 set for a 29-bit id, as in a DBC; -1 for an error or remote frame"),
        Column("data", "bytes", "payload"), DEVICE,
        exported=False, made_from=("can",),
    ),
    _table(
        "can", "ingest", "decoded sample", T, BUS,
        Column("message", "text", "as the DBC names it; else the stem of the signal's file"),
        Column("signal", "text", "as the DBC names it"),
        Column("value", "number", "scaled as the DBC says"), Column("unit", "text", "as the DBC names it"), DEVICE,
        made_from=SIGNAL_FILES,
    ),
    _table(
        "vehicle", "ingest", "sample of a standard signal", T,
        Column("signal", "text", "`speed` (m/s), `steering` (deg), `accelerator` or `brake` (as the DBC has them)"),
        Column("value", "number", "in the signal's unit"), DEVICE,
        made_from=SIGNAL_FILES,
    ),
    _table(
        "drivers", "ingest", "session",
        Column("driver", "text", "`driver.id` of `session.toml`, else the session's name"),
        Column("glasses", "text", "`none`, `clear` or `sun`"),
        Column("details", "text", "the other keys of `[driver]`, as JSON"),
        made_from=("settings.driver",),
    ),
    _table(
        "road_pixels", "ingest", "pixel of a road target, as `road_targets.csv` gives it",
        Column("frame", "integer", "of the road camera"),
        Column("u", "number", "column", "px"), Column("v", "number", "row", "px"),
        Column("distance", "number", "from that camera; null for a far target", "m"),
        exported=False, made_from=("pixels",),
    ),
    _table("annotations", "annotate", "annotation", *ANNOTATION),
    _table(
        "vocabularies", "annotate", "value that a tier allows",
        Column("tier", "text", "as the file has it"), Column("value", "text", "null for a tier that allows any"),
        exported=False,
    ),
    _table("clocks", "sync", "unbroken stretch of a device's clock", *CLOCK),
    _table(
        "claps", "sync", "clap that a device heard or saw", DEVICE, T,
        Column("sense", "text", "`sound` or `sight`"),
        Column("strength", "number", "how far a sound rose above what came before", "dB"),
    ),
    _table(
        "sync_matches", "sync", "moment that two devices both recorded", DEVICE, T,
        Column("via", "text", "the other device"),
        Column("residual", "number", "what the fitted clock leaves unexplained", "s"),
    ),
    _table(
        "rig_tags", "rig", "calibrated tag", TAG,
        Column("role", "text", "`cap`, `anchor`, `marker` or `survey`"), TAG_SIZE,
        *_pose("cabin_from_tag` or `cap_from_tag"), POSITION_SD,
    ),
    _table(
        "markers", "rig", "gaze marker", Column("marker", "text", "its name in `rig.toml`"),
        *_position("in the cabin"), POSITION_SD,
    ),
    _table("rig_cameras", "rig", "camera's reference still", STREAM, *_pose("cabin_from_camera")),
    _table(
        "calibration_errors", "rig", "photo, tag or camera of a calibration",
        Column("part", "text", "`cap` or `cabin`"),
        Column("by", "text", "`all`, `photo`, `tag` or `camera`"), Column("name", "text", "which one"),
        Column("sightings", "integer", "tags that were used"),
        Column("rejected", "integer", "tags that were left out as outliers"),
        Column("rms", "number", "reprojection error of their corners", "px"),
    ),
    _table("cap_model", "cap_model", "tag of the cap", TAG, TAG_SIZE, *_pose("cap_from_tag"), POSITION_SD),
    _table(
        "cap_pose", "cap", "frame of the cap's camera", FRAME, T, *_pose("camera_from_cap"),
        N_TAGS, FIT_ERROR, ROTATION_SD, POSITION_SD, STREAM,
    ),
    _table(
        "tag_samples", "cap", "tag in a frame that was sampled for `mdm reliability`", FRAME, TAG,
        Column("edges", "numbers", "the tracker's measurements, in rows of `tags.edges.FIELDS` values"),
        Column("corners", "numbers", "the detector's four corners; null where it missed the tag", "px"),
        exported=False,
    ),
    _table(
        "cameras", "cameras", "placement of a camera", STREAM, *SPAN, *_pose("cabin_from_camera"),
        N_TAGS, FIT_ERROR, ROTATION_SD, POSITION_SD,
    ),
    _table("depth_clocks", "face", "depth camera whose clock was refined from head motion", *CLOCK, exported=False),
    _table(
        "face", "face", "cell of the driver's face surface", *_position("in the face's own frame"),
        exported=False,
    ),
    _table(
        "cap_fits", "face", "span in which the cap sat still on the head", STREAM, *SPAN, *_pose("cap_from_face"),
        Column("slip", "number", "rotation since the span before", "deg"),
        Column("n_frames", "integer", "depth frames that it rests on"), ROTATION_SD,
    ),
    _table(
        "reference_face", "reference", "cell of the corpus's reference face", *_position("in the head frame"),
        exported=False,
    ),
    _table(
        "head_pose", "head", "frame of the cap's camera", FRAME, T, *_pose("cabin_from_head"),
        Column("yaw", "number", "positive to the left", "deg"),
        Column("pitch", "number", "positive down", "deg"),
        Column("roll", "number", "positive to the driver's right", "deg"),
        Column("method", "text", "`face` (from the depth camera) or `mean_pose`"),
        Column("rotation_sd", "number", "expected RMS error of the rotation about this driver's zero", "deg"),
        Column("zero_sd", "number", "expected RMS distance of this driver's zero from the corpus's", "deg"),
        POSITION_SD, STREAM,
    ),
    _table(
        "board", "board", "frame of the board's camera inside a board span", STREAM, FRAME, T,
        *_position("the board's centre, in the camera's frame"), POSITION_SD,
    ),
    _table(
        "gaze", "gaze", "frame of the cap's camera with a known target", FRAME, T,
        Column("source", "text", "`marker`, `board` or `road`"),
        Column("target", "text", "the marker's name, `board`, or the road annotation's text"),
        Column("azimuth", "number", "from the point between the eyes; positive to the left", "deg"),
        Column("elevation", "number", "positive up", "deg"),
        Column("direction_sd", "number", "expected RMS error of the direction", "deg"),
        *_position("the target in the cabin", "target_"),
        Column("road_u", "number", "the target's column in the road camera; null outside its picture", "px"),
        Column("road_v", "number", "its row", "px"),
        Column("activity", "text", "the activity tier's value"),
        Column("protocol_step", "integer", "1 to 7, from the settings' map of activities"),
        Column("driving", "boolean", "from the protocol step, else from the vehicle's speed"),
        Column("glance", "integer", "rows of one annotation share a number"), STREAM,
    ),
])  # fmt: skip


def declared(name: str) -> Table:
    if name not in TABLES:
        raise unknown("table", name, TABLES)
    return TABLES[name]
