"""What sync tells the user about each recording."""

import numpy as np

from mdmcorpus.store.session import quoted
from mdmcorpus.sync.claps import main_clap
from mdmcorpus.sync.recording import Group, SyncRecording
from mdmcorpus.sync.tolerances import FRAME


def summary(recording: SyncRecording) -> str:
    """How an aligned recording was aligned, and how well."""
    stretch = recording.first_aligned
    start = stretch.offset + stretch.rate * recording.start
    method = "ELAN's offset" if stretch.method == "elan" else stretch.method
    parts = [f"{recording.name}: starts at {start:+.4f} s", f"by {method} against {stretch.via}"]
    if recording.fit is not None:
        parts.append(f"drift {(stretch.rate - 1) * 1e6:+.0f} ppm")
        parts.append(f"{recording.fit.inliers.sum()} matches")
    steps = np.isfinite(recording.clock.offsets).sum() - 1
    if steps:
        parts.append(f"its lag steps {steps} times")
    parts.append(f"within {recording.error * 1e3:.1f} ms")
    if recording.error > FRAME:
        parts.append("which is more than a frame")
    return ", ".join(parts)


def advice(session_name: str, recording: SyncRecording, aligned: Group) -> str:
    """Why a recording is not aligned, and the command that aligns it by hand."""
    reference = aligned[0]
    command = f"mdm sync {quoted(session_name)}"
    option = f"--clap {quoted(recording.name)}=SECONDS"
    clap = main_clap(aligned) if reference.hand_time is None else reference.hand_time
    if clap is None:
        return (
            f"{recording.name!r} cannot be aligned: no clap was found on the session's clock, {reference.name!r}. "
            f"Give the time of one clap in both: {command} --clap {quoted(reference.name)}=SECONDS {option}"
        )
    return (
        f"{recording.name!r} {recording.failure}. "
        f"Give its own time of the clap that is at {clap:.2f} s in {reference.name!r}: {command} {option}"
    )
