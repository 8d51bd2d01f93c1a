"""Everything that a step can read. Tables come in device time, so a step that needs a clock must ask for it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from mdmcorpus.formats.table import plain
from mdmcorpus.graph.source import DECISIONS, facts, setting, source, table, whole_table
from mdmcorpus.settings.rig import Cabin, Cap, Family, Point, RigSettings
from mdmcorpus.settings.session import TierRole
from mdmcorpus.store.clocks import UNALIGNED, Clock, Recording
from mdmcorpus.store.corpus import Shared
from mdmcorpus.store.edits import all_statements
from mdmcorpus.store.facts import (
    CameraFacts,
    FaceFacts,
    IngestFacts,
    LensValues,
    ReferenceFacts,
    RigFacts,
    Shape,
    SyncFacts,
)
from mdmcorpus.store.raw import RawFolder
from mdmcorpus.store.records import StepFolder
from mdmcorpus.store.session import SessionFolder

CameraKind = Literal["video", "depth"]
PICTURE_KINDS = ["video", "depth", "grey"]
# Calibrating the same pictures on another machine or release changes the last digits, which must cost no tracking.
CALIBRATED_DIGITS = 6  # a micrometre, and a ten-thousandth of a degree
SPAN = ["device", "device_start", "device_end"]

# Recordings


@dataclass(frozen=True)
class Footage:
    """A camera's frames, and where their files are."""

    files: pd.DataFrame  # rows of `files`
    frames: pd.DataFrame  # `device_t`, `pts` and `keyframe`
    raw: RawFolder


def _content(files: pd.DataFrame) -> pd.DataFrame:
    """Without the paths, so that renaming a raw file costs no work."""
    return files.drop(columns="path")


def _footage(session: SessionFolder, camera: str) -> Footage:
    files = session.stored("files", device=camera, kind=PICTURE_KINDS)
    return Footage(files, session.stored("frames", ["device_t", "pts", "keyframe"], stream=camera), session.raw)


def _footage_content(session: SessionFolder, camera: str) -> object:
    found = _footage(session, camera)
    return _content(found.files), found.frames


@source(table("files"), table("frames"), essence=_footage_content)
def footage(session: SessionFolder, camera: str) -> Footage:
    return _footage(session, camera)


def _sound_rows(session: SessionFolder, device: str) -> pd.DataFrame:
    files = session.stored("files", device=device)
    return files[files["channels"] > 0]


@source(table("files"), essence=lambda session, device: _content(_sound_rows(session, device)))
def sound(session: SessionFolder, device: str) -> tuple[pd.DataFrame, RawFolder]:
    """The rows of `files` that have a device's sound, and where those are."""
    return _sound_rows(session, device), session.raw


@source(facts(IngestFacts))
def camera_kind(session: SessionFolder, device: str) -> CameraKind | None:
    """None if the session has no such camera."""
    if device in session.devices("video"):
        return "video"
    return "depth" if device in session.devices("depth") else None


@source(facts(IngestFacts))
def cameras_of_kind(session: SessionFolder, kind: CameraKind) -> list[str]:
    return session.devices(kind)


def _recordings(files: pd.DataFrame) -> list[Recording]:
    files = files.assign(end=files["start"] + files["duration"]).dropna(subset="recording")
    spans = files.groupby(["device", "recording"], as_index=False).agg(start=("start", "min"), end=("end", "max"))
    rows = spans.itertuples(index=False, name=None)
    return [Recording(device, int(number), start, end) for device, number, start, end in rows]


@source(table("files"))
def recordings(session: SessionFolder) -> list[Recording]:
    return _recordings(session.stored("files"))


@source(table("files"))
def media_recordings(session: SessionFolder) -> list[Recording]:
    """`recordings` of pictures and sound alone, without logs."""
    return _recordings(session.stored("files", kind=[*PICTURE_KINDS, "sound"]))


@source(table("vehicle"))
def speed(session: SessionFolder) -> pd.DataFrame:
    return session.stored("vehicle", ["device", "device_t", "value"], signal="speed")


# Clocks


@source(facts(IngestFacts), setting("clock"))
def session_clock(session: SessionFolder) -> str | None:
    return session.facts(IngestFacts).clock


@source(setting("claps"), DECISIONS)
def given_claps(session: SessionFolder) -> dict[str, float]:
    """Each recording's own time of the clap, from `session.toml` or `mdm sync --clap`."""
    typed = {name.lower(): time for name, time in session.settings.claps.items()}
    return typed | (session.decisions.claps or {})


@source(facts(SyncFacts))
def kept_clap(session: SessionFolder, device: str) -> float | None:
    """The device time that a person gave, and that sync laid the device's clock through."""
    return session.facts(SyncFacts).hand_times.get(device)


def _synced_clock(session: SessionFolder, device: str) -> Clock:
    return session.clocks_from(["clocks"]).get(device, UNALIGNED)


@source(table("clocks"), essence=lambda session, device: _synced_clock(session, device).stretches)
def synced_clock(session: SessionFolder, device: str) -> Clock:
    """A device's clock before head motion has refined it."""
    return _synced_clock(session, device)


def _clock(session: SessionFolder, device: str) -> Clock:
    return session.clocks().get(device, UNALIGNED)


@source(table("clocks"), table("depth_clocks"), essence=lambda session, device: _clock(session, device).mapping)
def clock(session: SessionFolder, device: str) -> Clock:
    return _clock(session, device)


elan_links = whole_table("elan_links")


@source(table("elan_links"))
def elan_offsets(session: SessionFolder) -> pd.DataFrame:
    """The links of the ELAN files in which a person lined recordings up."""
    links = session.stored("elan_links")
    return links[links["file"].isin(links["file"][links["stated"]])]


# Annotations


@source(
    table("statements"),
    DECISIONS,
    essence=lambda session: (session.table_digest("statements"), session.decisions.edits),
)
def statements(session: SessionFolder) -> pd.DataFrame:
    return all_statements(session)


@source(setting("tiers"))
def tier_name(session: SessionFolder, role: TierRole) -> str:
    return session.settings.tiers.named(role)


@source(table("annotations"), setting("tiers"))
def protocol_tier(session: SessionFolder, role: TierRole) -> pd.DataFrame:
    """The spans and values of one of the protocol's tiers."""
    rows, name = session.stored("annotations"), plain(session.settings.tiers.named(role))
    return rows.loc[rows["tier"].map(plain) == name, [*SPAN, "value"]].reset_index(drop=True)


@source(table("annotations"), setting("tiers"))
def board_spans(session: SessionFolder) -> pd.DataFrame:
    """To ELAN's millisecond and without their values, so that a round trip through ELAN costs no tracking."""
    return protocol_tier.read(session, "board")[SPAN].round(3).sort_values(SPAN, ignore_index=True)


@source(setting("activities"))
def activity_steps(session: SessionFolder) -> dict[str, int]:
    return session.settings.activities


road_pixels = whole_table("road_pixels")

# The rig


def _chosen(session: SessionFolder, kind: Shared) -> StepFolder | None:
    """A session that was copied from another corpus finds its choice under another number, or not at all."""
    choice = session.decisions.rig if kind == "rig" else session.decisions.reference
    if choice is None:
        return None
    folders = session.corpus.numbered(kind)
    for number in sorted(folders, key=lambda number: number != choice.number):
        made = folders[number].facts(RigFacts) if kind == "rig" else folders[number].facts(ReferenceFacts)
        if made.source == choice.source:
            return folders[number]
    return None


@source(DECISIONS, essence=lambda session: session.decisions.rig)
def chosen_rig(session: SessionFolder) -> StepFolder | None:
    """None if the corpus lacks it."""
    return _chosen(session, "rig")


@source(DECISIONS, essence=lambda session: (choice := session.decisions.reference) and choice.source)
def chosen_reference(session: SessionFolder) -> tuple[bool, StepFolder | None]:
    """Whether one has been chosen; and its folder, unless the corpus lacks it."""
    return session.decisions.reference is not None, _chosen(session, "reference")


@source(facts(RigFacts))
def tag_family(session: SessionFolder) -> Family:
    return session.rig.settings.family


@source(facts(RigFacts))
def cap_camera(session: SessionFolder) -> str:
    return session.rig.settings.cap.camera


@source(facts(RigFacts))
def road_camera(session: SessionFolder) -> str:
    return session.rig.settings.road_camera


@source(facts(RigFacts))
def lens(session: SessionFolder, camera: str) -> LensValues | None:
    return session.rig.lenses.get(camera)


@source(facts(RigFacts))
def cap_settings(session: SessionFolder) -> RigSettings:
    """`rig.toml` with nothing but the cap's tags."""
    rig = session.rig.settings
    cap = Cap(camera=rig.cap.camera, tags=rig.cap.tags)
    return RigSettings.model_construct(family=rig.family, cap=cap, sizes={tag: rig.size(tag) for tag in cap.tags})


@source(facts(RigFacts))
def cabin_settings(session: SessionFolder) -> Cabin:
    return session.rig.settings.cabin


class BoardTag(NamedTuple):
    camera: str
    tag: int
    size: float | None


@source(facts(RigFacts))
def board_tag(session: SessionFolder) -> BoardTag | None:
    rig = session.rig.settings
    return BoardTag(rig.board.camera, rig.board.tag, rig.size(rig.board.tag)) if rig.board else None


@source(facts(RigFacts), setting("driver.eye_offset"))
def eye_offset(session: SessionFolder) -> Point:
    return session.settings.driver.eye_offset or session.rig.settings.cap.eye_offset


def _rig_tags(session: SessionFolder, role: str) -> pd.DataFrame:
    return session.stored("rig_tags", role=role).drop(columns="role")


@source(table("rig_tags"), essence=lambda session, role: _rig_tags(session, role).round(CALIBRATED_DIGITS))
def rig_tags(session: SessionFolder, role: str) -> pd.DataFrame:
    return _rig_tags(session, role)


@source(table("rig_tags"))
def has_cabin_map(session: SessionFolder) -> bool:
    return bool(session.stored("rig_tags")["role"].ne("cap").any())


@source(facts(RigFacts))
def marker_names(session: SessionFolder) -> list[str]:
    return list(session.rig.settings.markers.tags)


@source(table("markers"), essence=lambda session: session.stored("markers").round(CALIBRATED_DIGITS))
def markers(session: SessionFolder) -> pd.DataFrame:
    return session.stored("markers")


@source(table("rig_cameras"), essence=lambda session: session.stored("rig_cameras").round(CALIBRATED_DIGITS))
def reference_stills(session: SessionFolder) -> pd.DataFrame:
    return session.stored("rig_cameras")


# Labels

cap_model = whole_table("cap_model")
cap_pose = whole_table("cap_pose")
cap_fits = whole_table("cap_fits")
face = whole_table("face")
reference_face = whole_table("reference_face")
head_pose = whole_table("head_pose")
board = whole_table("board")


@source(table("cameras"))
def placements(session: SessionFolder, camera: str) -> pd.DataFrame:
    return session.stored("cameras", stream=camera)


@source(facts(CameraFacts))
def picture_shape(session: SessionFolder, camera: str) -> Shape | None:
    placed = session.find_facts(CameraFacts)
    return placed.shapes.get(camera) if placed else None


@source(facts(FaceFacts))
def eye_sd(session: SessionFolder) -> float | None:
    fitted = session.find_facts(FaceFacts)
    return fitted.eye_sd if fitted else None


@source(facts(ReferenceFacts))
def reference_session(session: SessionFolder) -> str | None:
    reference = session.find_facts(ReferenceFacts)
    return reference.session if reference else None
