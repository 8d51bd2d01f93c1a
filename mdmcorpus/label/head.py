"""The `head` step: the head's pose in the cabin, about one zero for all drivers."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.pose import ANGLES, Pose, angles_of, columns_of, spread, usual_rotation
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.label.cameras import Spans, cap_in_cabin
from mdmcorpus.label.face.anatomy import reference_from_face
from mdmcorpus.label.face.step import eye_offset
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionStore

# Without depth, these are assumptions and not measurements.
UNSEEN_SLIP_SD, POSTURE_SD, EYE_OFFSET_SD = 2.0, 5.0, 0.025  # degrees, degrees, metres
EYES_FROM_CAP = 0.1


def make_reference(session: SessionStore, out: Output) -> None:
    """A face is already in the frame of its driver's usual pose, which becomes the zero of head pose."""
    face = session.table("face")
    if face.empty:
        raise MdmError(f"{session.name}: has no face from a depth camera to be the reference. Choose another session.")
    out.write("reference_face", face)
    out.facts.update(session=session.name, source=session.digests(["face"])["face"])


def label_head(session: SessionStore, out: Output, pool: Executor) -> None:
    rows, cabin_from_cap = cap_in_cabin(session)
    camera = session.rig.settings.cap.camera
    if session.file("face"):
        reference, face = (Surface.fused(session.table(name).to_numpy()) for name in ("reference_face", "face"))
        head_from_face, zero_sd = reference_from_face(reference, face)
        cap_from_face, known, seats = Spans.of(session, "cap_fits", camera).at(rows["device_t"].to_numpy())
        cap_from_head = cap_from_face * Pose.from_rotation(head_from_face.inv())
        method, seat_sd = "face", seats["rotation_sd"].to_numpy()
        eye_sd = session.fact("face", "eye_sd")
        source = session.fact("reference", "session")
        out.note(f"from the face, with the zero of {source}'s driver (to about {zero_sd:.1f} deg)")
    else:
        usual = usual_rotation(cabin_from_cap.rotation[:: len(rows) // 5000 + 1])
        cap_from_head = Pose.from_rotation(usual.inv()) * Pose.from_translation(eye_offset(session))
        known, method, seat_sd, zero_sd, eye_sd = (
            np.ones(len(rows), bool),
            "mean_pose",
            UNSEEN_SLIP_SD,
            POSTURE_SD,
            EYE_OFFSET_SD,
        )
        out.note("from the cap's long-term usual pose and the stated eye offset; slips of the cap go unnoticed")

    cabin_from_head = (cabin_from_cap * cap_from_head)[known]
    rotation_sd = np.hypot(rows["rotation_sd"].to_numpy(), seat_sd)
    position_sd = np.hypot(np.hypot(rows["position_sd"].to_numpy(), eye_sd), np.radians(rotation_sd) * EYES_FROM_CAP)
    frames = session.table("cap_pose", ["frame", "device_t", "stream"])
    posed = frames["frame"].isin(rows["frame"][known]).to_numpy()
    values = dict(zip(ANGLES, angles_of(cabin_from_head.rotation).T))
    values |= {
        "rotation_sd": rotation_sd[known],
        "position_sd": position_sd[known],
        "zero_sd": np.full(known.sum(), zero_sd),
    }
    labels = columns_of(cabin_from_head, posed) | {name: spread(column, posed) for name, column in values.items()}
    out.write("head_pose", frames.assign(**labels, method=pd.Series(method, frames.index).where(posed)))
    out.note(f"{posed.sum()} of {len(posed)} frames posed")
