"""What a folder holds besides tables: each step's small results, and what people decided."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.settings.session import SessionSettings

Shape = tuple[int, int]  # a picture's rows and columns


class Facts(BaseModel):
    """A step's small results, which are kept in its record. A new field needs a default, for older records."""

    model_config = ConfigDict(frozen=True)
    step: ClassVar[str]  # their only writer


class IngestedPart(BaseModel):
    """Tables that ingest makes together, and keeps for as long as their raw files and settings stay the same."""

    source: str  # a digest of those
    first_file: int  # where its rows lie in `files`
    n_files: int
    notes: list[str]
    warnings: list[str]


class IngestFacts(Facts):
    step = "ingest"
    raw: str  # the raw folder
    files: dict[str, tuple[list[int] | None, str]]  # each raw file's `stamp` and `fingerprint`, by its path in there
    recorded: list[str]  # those of them that a device recorded
    logs: str  # a digest of the CAN logs, which are not read again while it stays the same
    parts: dict[str, IngestedPart] = {}
    devices: dict[str, list[str]]  # the kinds of file that each has
    ends: dict[str, float] = {}  # each device's own time at its last sample
    clock: str | None  # the device whose clock is the session's
    restarted: float | None  # that device's own time at which its second recording begins
    seconds: float  # the length of that device's video
    settings: SessionSettings


class SyncFacts(Facts):
    step = "sync"
    clap: float | None  # the session time of the clap inside the car
    hand_times: dict[str, float]  # each device's own time of the clap, where a person gave it
    ends: dict[str, float] = {}  # each device's own time up to which its clock was found


class LensValues(BaseModel):
    """The fields of `geometry.lens.Lens`, which takes long to import."""

    model_config = ConfigDict(frozen=True)
    size: tuple[int, int]
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...]
    fisheye: bool
    readout: float


class RigFacts(Facts):
    step = "rig"
    number: int
    version: int = 1  # of the calibration
    source: str  # a digest of the rig folder
    settings: RigSettings
    lenses: dict[str, LensValues]


class CapFacts(Facts):
    step = "cap"
    shape: Shape


class CameraFacts(Facts):
    step = "cameras"
    shapes: dict[str, Shape]


class FaceFacts(Facts):
    step = "face"
    eye_sd: float  # metres: the expected error of the point between the eyes


class ReferenceFacts(Facts):
    step = "reference"
    session: str  # whose driver has the reference face
    source: str  # a digest of that face


class Choice(BaseModel):
    """One of the corpus's rigs or reference faces."""

    number: int
    source: str  # which tells it from one of the same number in another corpus


class Edit(BaseModel):
    """A stored edit of the annotations."""

    file: str
    document: str  # the export that it was made in
    source: str  # a digest of the path that it was ingested from


class Decisions(BaseModel):
    """What people decided about a session. It is kept apart from the steps, and outlives them."""

    claps: dict[str, float] | None = None  # each recording's own time of the clap
    rig: Choice | None = None
    reference: Choice | None = None
    edits: list[Edit] = []
