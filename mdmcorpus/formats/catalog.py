"""Every format of raw file: how its files are recognised, what kind of data they hold, and what reads them.

To add a format, write its reader and give it an entry in `FORMATS`. Readers are named here and imported on first use,
so that scanning a folder loads no decoder.
"""

import re
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from mdmcorpus.errors import MdmError, listed
from mdmcorpus.formats import sniffing

if TYPE_CHECKING:
    import can
    import numpy as np

    from mdmcorpus.formats.audio import SoundInfo
    from mdmcorpus.formats.dbc import Dbc
    from mdmcorpus.formats.elan import ElanFile
    from mdmcorpus.formats.signals import Signal
    from mdmcorpus.formats.video import VideoIndex

T = TypeVar("T")

# Stored corpora have these in their `files` table, so none may be renamed.
Kind = Literal[
    "video", "sound", "frames", "timestamps", "can", "dbc", "signals", "elan", "pixels", "picture", "rrf", "dmd"
]


@dataclass(frozen=True, eq=False)
class Content(Generic[T]):
    """Something that files hold. Each of its readers takes a path, and gives a `T`."""

    name: str


VIDEO_INDEX: Content["VideoIndex"] = Content("video")
SOUND_INFO: Content["SoundInfo | None"] = Content("sound")
SOUND_BLOCKS: Content["Iterator[np.ndarray]"] = Content("sound")  # its readers also take the first sample's number
DEPTH_VALUES: Content["np.ndarray"] = Content("a depth frame")
FRAME_TIMES: Content["np.ndarray"] = Content("time stamps")
CAN_MESSAGES: Content["Generator[can.Message]"] = Content("a CAN log")
CAN_DATABASE: Content["Dbc"] = Content("a DBC")
SIGNALS: Content["Iterator[Signal | str]"] = Content("a table of signals")
ANNOTATIONS: Content["ElanFile"] = Content("annotations")


@dataclass(frozen=True)
class Format:
    name: str
    kind: Kind
    suffixes: tuple[str, ...]
    readers: Mapping[Content[Any], str] = field(default_factory=dict)  # each as "module.function" in this package
    stem: str = ".*"  # a regular expression for the lower-case name before the suffix
    sniff: Callable[[sniffing.Candidate], bool] | None = None  # a test of the content, where the name is not enough
    in_sessions: bool = True  # False for a format that only a rig's folder has
    export_first: str | None = None  # what to tell the owner of a file that only its vendor's software reads
    unreadable_advice: str | None = None  # what to tell them of signals that the reader cannot give
    first_bus: int = 0  # the number that a CAN log gives its first bus
    counts_from_start: bool = False  # whether a CAN log's times count from its recording's start, unless they are dates

    def matches_name(self, name: str) -> bool:
        """For a name in lower case."""
        stems = (name.removesuffix(suffix) for suffix in self.suffixes if name.endswith(suffix))
        return any(re.fullmatch(self.stem, stem, re.DOTALL) for stem in stems)

    def matches_content(self, file: sniffing.Candidate) -> bool:
        return self.sniff is None or self.sniff(file)

    def reader(self, content: Content[T]) -> Callable[..., T]:
        module, function = self.readers[content].split(".")
        return getattr(import_module(f"mdmcorpus.formats.{module}"), function)


TEXT_TABLES = (".csv", ".tsv", ".txt")
SEQUENCE = r"[^0-9]*\*[^0-9]*"  # numbered frames go by one name, with a star for the number
PYTHON_CAN: Mapping[Content[Any], str] = {CAN_MESSAGES: "canlog.python_can_messages"}

# A file is of the first format that it matches.
FORMATS = (
    Format(
        "video",
        "video",
        (".mp4", ".mov", ".m4v", ".mkv", ".avi"),
        {VIDEO_INDEX: "video.index_video", SOUND_INFO: "audio.track_info", SOUND_BLOCKS: "audio.track_blocks"},
    ),
    Format(
        "sound file",
        "sound",
        (".wav", ".flac", ".aif", ".aiff", ".ogg", ".w64", ".rf64", ".mp3"),
        {SOUND_INFO: "audio.file_info", SOUND_BLOCKS: "audio.file_blocks"},
    ),
    Format("still picture", "picture", (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".pgm"), in_sessions=False),
    Format("PNG frames", "frames", (".png",), {DEPTH_VALUES: "image.read_image"}, stem=SEQUENCE),
    Format("PLY frames", "frames", (".ply",), {DEPTH_VALUES: "depth.read_ply"}, stem=SEQUENCE),
    Format("NumPy frames", "frames", (".npy",), {DEPTH_VALUES: "depth.read_npy"}, stem=SEQUENCE),
    Format(
        "time stamps of frames",
        "timestamps",
        TEXT_TABLES,
        {FRAME_TIMES: "depth.read_timestamps"},
        stem=r"(.*[ _-])?(times|time[ _-]?stamps?)",
    ),
    Format("pixels of road targets", "pixels", TEXT_TABLES, stem=r"road[ _-]?targets"),
    Format("Vector ASC", "can", (".asc", ".asc.gz"), PYTHON_CAN, counts_from_start=True),
    Format("Vector BLF", "can", (".blf",), PYTHON_CAN),
    Format("PEAK TRC", "can", (".trc", ".trc.gz"), PYTHON_CAN, first_bus=1, counts_from_start=True),
    Format("candump", "can", (".log",), PYTHON_CAN, sniff=sniffing.is_candump),
    Format("compressed candump", "can", (".log.gz",), PYTHON_CAN),
    Format(
        "MDF bus log",
        "can",
        (".mf4",),
        {CAN_MESSAGES: "canlog.mdf_messages"},
        sniff=sniffing.is_mdf_bus_log,
        first_bus=1,
    ),
    Format("SavvyCAN", "can", TEXT_TABLES, {CAN_MESSAGES: "canlog.savvycan_messages"}, sniff=sniffing.is_savvycan),
    Format("DBC", "dbc", (".dbc",), {CAN_DATABASE: "dbc.read_dbc"}),
    Format("MDF signals", "signals", (".mf4", ".mdf"), {SIGNALS: "signals.mdf_signals"}),
    Format(
        "DEWESoft",
        "signals",
        (".d7d", ".dxd"),
        {SIGNALS: "dewesoft.signals", SOUND_INFO: "dewesoft.sound_info", SOUND_BLOCKS: "dewesoft.sound_blocks"},
        unreadable_advice="In DEWESoft, copy them to maths channels, or export them as CSV or MDF",
    ),
    Format(
        "table of signals", "signals", TEXT_TABLES, {SIGNALS: "signals.table_signals"}, sniff=sniffing.is_signal_table
    ),
    Format("ELAN", "elan", (".eaf",), {ANNOTATIONS: "elan.read_eaf"}),
    Format("ELAN text", "elan", TEXT_TABLES, {ANNOTATIONS: "elan_text.read_elan_text"}, sniff=sniffing.is_elan_text),
    Format(
        "Royale recording",
        "rrf",
        (".rrf",),
        export_first="holds raw phases, which only pmd's Royale SDK turns into depth. Export it there as PLY, NumPy or "
        "16-bit PNG frames, and put those and a timestamps.csv in a folder beside it or in its place.",
    ),
    Format(
        "OXYGEN recording",
        "dmd",
        (".dmd",),
        export_first="is OXYGEN's own format, which only the vendor's software reads. In OXYGEN, export the "
        "microphones as WAV and the signals as CSV or MDF4, and put them in one folder with it or in its place.",
    ),
)


def recognise(path: Path) -> Format | None:
    """The format of a file in a session's folder, or of a sequence such as `depth/*.png`; None if it has none."""
    name = path.name.lower()
    file = sniffing.Candidate(path)
    named = (entry for entry in FORMATS if entry.in_sessions and entry.matches_name(name))
    return next((entry for entry in named if entry.matches_content(file)), None)


def suffixes_of(kind: Kind) -> tuple[str, ...]:
    return tuple(suffix for entry in FORMATS if entry.kind == kind for suffix in entry.suffixes)


def suffixes_with(content: Content[Any]) -> tuple[str, ...]:
    return tuple(suffix for entry in FORMATS if content in entry.readers for suffix in entry.suffixes)


def format_with(content: Content[Any], path: Path) -> Format:
    """The format in which a file holds this content. It is sniffed only if several with its suffix could hold it."""
    name = path.name.lower()
    possible = [entry for entry in FORMATS if content in entry.readers and name.endswith(entry.suffixes)]
    if len(possible) > 1:
        file = sniffing.Candidate(path)
        possible = [entry for entry in possible if entry.matches_content(file)]
    if not possible:
        known = listed(dict.fromkeys(suffixes_with(content)), 20)
        raise MdmError(f"{path}: is in no format that is read as {content.name}. Convert it to one of: {known}")
    return possible[0]


def read(content: Content[T], path: Path, *arguments: object) -> T:
    """Read a file with the reader that its format declares for this content."""
    return format_with(content, path).reader(content)(path, *arguments)
