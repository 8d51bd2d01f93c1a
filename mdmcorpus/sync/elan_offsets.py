"""The offsets between recordings that a person set in ELAN."""

from collections.abc import Iterator
from typing import NamedTuple

from mdmcorpus.sync.recording import SyncRecording


class Origin(NamedTuple):
    """The time on a device's clock at which an ELAN file's time line starts."""

    device: str
    time: float


class LinedUp(NamedTuple):
    """Two recordings, and the device time in each that a person took for the same moment."""

    recording: SyncRecording
    time: float
    partner: SyncRecording
    partner_time: float


ElanOrigins = list[list[Origin]]  # for each ELAN file that states any origin, those of all its media


def lined_up(recordings: list[SyncRecording], partners: list[SyncRecording], elan: ElanOrigins) -> Iterator[LinedUp]:
    """For each ELAN file: each of `recordings` that it links, with the first of `partners` that it links."""
    for origins in elan:
        linked_partners = _linked(partners, origins)
        if linked_partners:
            partner, partner_time = linked_partners[0]
            for recording, time in _linked(recordings, origins):
                yield LinedUp(recording, time, partner, partner_time)


def _linked(recordings: list[SyncRecording], origins: list[Origin]) -> list[tuple[SyncRecording, float]]:
    """The recordings in which an origin lies, and its time. A negative origin belongs to a device's first recording."""
    return [
        (recording, origin.time)
        for recording in recordings
        for origin in origins
        if origin.device == recording.device and recording.start <= max(origin.time, 0) < recording.end
    ]
