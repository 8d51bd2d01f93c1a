"""The `head` step: the head's pose in the cabin, about one zero for all drivers."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import ANGLES, Pose, angles_of, columns_of, spread, usual_rotation
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.label.cabin_cap import cap_in_cabin
from mdmcorpus.label.face.reference import reference_from_face
from mdmcorpus.query.placements import UNSEEN_SLIP_SD, PoseSpans
from mdmcorpus.store.records import Output

# Without depth, these two are assumptions and not measurements.
POSTURE_SD = 5.0  # degrees between one driver's usual pose and another's
EYE_OFFSET_SD = 0.025  # metres between the stated eye offset and the true one
EYES_FROM_CAP = 0.1  # metres, roughly: the lever by which an error of rotation moves the eyes
MOST_POSES = 5000  # that the usual pose is taken from


class HeadInCap(NamedTuple):
    """How the head sits in the cap, for each of n frames, and the expected errors of that."""

    method: str
    cap_from_head: Pose  # one, or n
    known: np.ndarray  # (n,)
    rotation_sd: np.ndarray | float  # degrees about the driver's zero
    zero_sd: float  # degrees from that zero to the corpus's
    eye_sd: float  # metres


def label_head(inputs: Inputs, out: Output, pool: Executor) -> None:
    cap_rows, cabin_from_cap = cap_in_cabin(inputs)
    eye_sd = inputs.get(sources.eye_sd)
    if eye_sd is None:
        head = _from_usual_pose(inputs, cabin_from_cap)
        out.note("from the cap's long-term usual pose and the stated eye offset; slips of the cap go unnoticed")
    else:
        head = _from_face(inputs, cap_rows["device_t"].to_numpy(), eye_sd)
        reference = inputs.get(sources.reference_session)
        out.note(f"from the face, with the zero of {reference}'s driver (to about {head.zero_sd:.1f} deg)")

    cabin_from_head = (cabin_from_cap * head.cap_from_head)[head.known]
    # The errors are independent, so their variances add.
    rotation_sd = np.hypot(cap_rows["rotation_sd"].to_numpy(), head.rotation_sd)
    position_sd = np.hypot(cap_rows["position_sd"].to_numpy(), head.eye_sd)
    position_sd = np.hypot(position_sd, np.radians(rotation_sd) * EYES_FROM_CAP)
    values = dict(zip(ANGLES, angles_of(cabin_from_head.rotation).T)) | {
        "rotation_sd": rotation_sd[head.known],
        "position_sd": position_sd[head.known],
        "zero_sd": np.full(head.known.sum(), head.zero_sd),
    }

    frames = inputs.get(sources.cap_pose)[["frame", "device_t", "stream"]]
    posed = frames["frame"].isin(cap_rows["frame"][head.known]).to_numpy()
    labels = columns_of(cabin_from_head, posed) | {name: spread(column, posed) for name, column in values.items()}
    out.write("head_pose", frames.assign(**labels, method=pd.Series(head.method, frames.index).where(posed)))
    out.note(f"{posed.sum()} of {len(posed)} frames posed")


def _from_face(inputs: Inputs, device_times: np.ndarray, eye_sd: float) -> HeadInCap:
    reference = Surface.fused(inputs.get(sources.reference_face).to_numpy())
    face = Surface.fused(inputs.get(sources.face).to_numpy())
    head_from_face, zero_sd = reference_from_face(reference, face)
    cap_from_face, known, fits = PoseSpans.from_rows(inputs.get(sources.cap_fits)).at(device_times)
    cap_from_head = cap_from_face * Pose.from_rotation(head_from_face.inv())
    return HeadInCap("face", cap_from_head, known, fits["rotation_sd"].to_numpy(), zero_sd, eye_sd)


def _from_usual_pose(inputs: Inputs, cabin_from_cap: Pose) -> HeadInCap:
    """The head is taken to face straight ahead in the pose that the cap has most of the time."""
    count = len(cabin_from_cap)
    usual = usual_rotation(cabin_from_cap.rotation[:: count // MOST_POSES + 1])
    cap_from_head = Pose.from_rotation(usual.inv()) * Pose.from_translation(np.array(inputs.get(sources.eye_offset)))
    return HeadInCap("mean_pose", cap_from_head, np.ones(count, bool), UNSEEN_SLIP_SD, POSTURE_SD, EYE_OFFSET_SD)
