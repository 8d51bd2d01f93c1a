"""Safe use of pupil-apriltags from many threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import Empty, SimpleQueue
from threading import Lock

import pupil_apriltags

SMALLEST_FAMILY = "tag16h5"
MOST_TABLE_ENTRIES = 10**6  # of the look-up table that corrects bit errors; 48 bytes each
_creating = Lock()


class Detector(pupil_apriltags.Detector):
    """pupil-apriltags corrects two bits in every family, which takes gigabytes for the large ones.

    So this starts with a small family, and swaps the wanted one in. `family` points to the library's C struct.
    """

    def __init__(self, family: str) -> None:
        super().__init__(SMALLEST_FAMILY)
        self.libc.apriltag_detector_clear_families(self.tag_detector_ptr)
        create = getattr(self.libc, f"{family}_create")
        create.restype = type(self.tag_families[SMALLEST_FAMILY])
        self.family = create()
        layout = self.family.contents
        corrected = _correctable_bits(layout.ncodes, layout.nbits, hamming_distance=layout.h)
        self.libc.apriltag_detector_add_family_bits(self.tag_detector_ptr, self.family, corrected)

    def __del__(self) -> None:
        """The library's destructor uses freed memory, so detectors are kept for reuse instead."""


def _correctable_bits(codes: int, bits: int, hamming_distance: int) -> int:
    """As many as the table has room for. The codes must lie twice as far apart as correcting needs, to be safe."""
    for corrected in (2, 1):
        if codes * bits**corrected <= MOST_TABLE_ENTRIES and hamming_distance >= 2 * (2 * corrected + 1):
            return corrected
    return 0


@cache
def _idle_detectors(family: str) -> SimpleQueue[Detector]:
    return SimpleQueue()


@contextmanager
def borrowed_detector(family: str) -> Iterator[Detector]:
    """A detector for this thread alone: one that two threads share crashes the process."""
    try:
        detector = _idle_detectors(family).get_nowait()
    except Empty:
        with _creating:
            detector = Detector(family)
    try:
        yield detector
    finally:
        _idle_detectors(family).put(detector)
