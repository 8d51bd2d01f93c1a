"""Gathering recordings that share sound, directly or through others, into mutually aligned groups."""

import numpy as np

from mdmcorpus.store.clocks import Stretch
from mdmcorpus.sync.elan_offsets import ElanOrigins, lined_up
from mdmcorpus.sync.fit import fit_lags
from mdmcorpus.sync.observations import Matches
from mdmcorpus.sync.recording import Group, SyncRecording, worst_error
from mdmcorpus.sync.shared_sound import compare_sound

# Both are rules of thumb.
GOOD_ENOUGH = 0.005  # seconds of error; a recording that is aligned this well needs no other partner
WORTH_REPLACING = 2  # the factor by which another partner must lower a recording's error


def group_by_sound(recordings: list[SyncRecording], elan: ElanOrigins) -> list[Group]:
    """Set every recording's clock onto the time of its group. The first group begins with the first recording."""
    groups = []
    waiting = list(recordings)
    while waiting:
        group = _grow_group(waiting[0], waiting[1:], elan)
        groups.append(group)
        waiting = [recording for recording in waiting if recording not in group]
    return groups


def _grow_group(reference: SyncRecording, candidates: list[SyncRecording], elan: ElanOrigins) -> Group:
    """Breadth first: what shares no sound with the reference may share some with a recording that joined since."""
    reference.stretches = [
        Stretch(reference.device, reference.start, offset=-reference.start, rate=1, method="reference", error=0)
    ]
    group = [reference]
    for position, partner in enumerate(group):  # which grows meanwhile
        outside = [recording for recording in candidates if recording not in group]
        poorly_aligned = [recording for recording in group[position + 1 :] if recording.error > GOOD_ENOUGH]
        for recording in outside:
            if _align(recording, partner, elan):
                group.append(recording)
        for recording in poorly_aligned:
            _align(recording, partner, elan)
    return group


def _align(recording: SyncRecording, partner: SyncRecording, elan: ElanOrigins) -> bool:
    """Whether their sound aligns the two. The recording takes the clock that it gives, unless it has one as good."""
    if recording.track is None or partner.track is None or recording.device == partner.device:
        return False
    matches, objection = compare_sound(recording.track, partner.track, _hinted_lags(recording, partner, elan))
    if objection is not None:
        recording.failure = f"{objection} {partner.name!r}"
    if matches is None:
        return False

    device_times, lags = _lags_to_group(matches, recording, partner)
    if len(lags) == 0:
        return False
    fit = fit_lags(device_times, lags, matches.noise)
    template = Stretch(recording.device, recording.start, method="sound", via=partner.device, error=partner.error)
    stretches = fit.stretches(template, recording.end)
    if all(np.isnan(stretch.offset) for stretch in stretches):
        return False
    if not recording.stretches or worst_error(stretches) < recording.error / WORTH_REPLACING:
        recording.stretches = stretches
        recording.fit = fit
    return True


def _hinted_lags(recording: SyncRecording, partner: SyncRecording, elan: ElanOrigins) -> list[float]:
    """The lags between the two tracks that follow from ELAN's offsets, and from clap times given by hand."""
    moments = [(pair.time, pair.partner_time) for pair in lined_up([recording], [partner], elan)]
    if recording.hand_time is not None and partner.hand_time is not None:
        moments.append((recording.hand_time, partner.hand_time))
    return [(partner_time - partner.start) - (time - recording.start) for time, partner_time in moments]


def _lags_to_group(matches: Matches, recording: SyncRecording, partner: SyncRecording) -> tuple[np.ndarray, np.ndarray]:
    """The matches' device times, and their lags to the group's time, wherever the partner's clock is known."""
    device_times = recording.start + matches.times
    lags = partner.clock.to_session(partner.start + matches.times + matches.lags) - device_times
    known = np.isfinite(lags)
    return device_times[known], lags[known]
