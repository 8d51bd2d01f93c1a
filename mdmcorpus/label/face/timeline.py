"""When each depth frame was taken, and what the cap was doing then."""

from dataclasses import dataclass, replace

import numpy as np

from mdmcorpus.geometry.pose import Pose, Rotation, degrees_between, usual_rotation
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.store.clocks import Stretch

# All values here are rules of thumb.
EVEN_FRAMES = 1000  # that are read of any session, evenly spread ...
TURNING_FRAMES = 300  # ... and so many more in which the head turns fast
POSES_FOR_USUAL = 5000  # of the cap, from which its usual rotation is found
FRONTAL_DEGREES = 30  # from the usual rotation
FRONTAL_SPEED = np.radians(50)  # a second
VELOCITY_INTERVAL = 0.01  # seconds either side of a time, over which the cap's velocity is measured


def thinned(frames: np.ndarray, most: int) -> np.ndarray:
    """Every so many of `frames`, so that no more than `most` are left."""
    return frames[:: len(frames) // most + 1]


@dataclass(frozen=True)
class Timeline:
    """The depth frames under one estimate of their clock. `frames` are always (n,) frame numbers."""

    device_times: np.ndarray  # of every depth frame
    clock: Stretch  # the depth camera's
    cap: Trajectory  # `cabin_from_cap` on session time
    usual_cap_rotation: Rotation  # of `cabin_from_cap`, as the driver watches the road

    @classmethod
    def of(cls, device_times: np.ndarray, clock: Stretch, cap: Trajectory) -> "Timeline":
        rotations = cap.poses.rotation[:: len(cap.times) // POSES_FOR_USUAL + 1]
        return cls(device_times, clock, cap, usual_rotation(rotations))

    def with_clock(self, clock: Stretch) -> "Timeline":
        return replace(self, clock=clock)

    @property
    def all_frames(self) -> np.ndarray:
        return np.arange(len(self.device_times))

    def times(self, frames: np.ndarray) -> np.ndarray:
        """(n,) session times."""
        return self.clock.offset + self.clock.rate * self.device_times[frames]

    def cabin_from_cap(self, frames: np.ndarray) -> Pose:
        poses, _ = self.cap.at(self.times(frames))
        return poses

    def with_known_cap(self, frames: np.ndarray) -> np.ndarray:
        """Those of `frames` at which the cap's pose is known."""
        _, known = self.cap.at(self.times(frames))
        return frames[known]

    def cap_velocity(self, frames: np.ndarray) -> np.ndarray:
        """(n, 3) angular velocity in the cap's own frame, in radians a second; NaN where it is not known."""
        times = self.times(frames)
        before, known_before = self.cap.at(times - VELOCITY_INTERVAL)
        after, known_after = self.cap.at(times + VELOCITY_INTERVAL)
        velocity = (before.rotation.inv() * after.rotation).as_rotvec() / (2 * VELOCITY_INTERVAL)
        return np.where((known_before & known_after)[:, None], velocity, np.nan)

    def degrees_turned(self, frames: np.ndarray) -> np.ndarray:
        """(n,) angles of the cap from its usual rotation."""
        return degrees_between(self.cabin_from_cap(frames).rotation, self.usual_cap_rotation)

    def is_frontal(self, frames: np.ndarray) -> np.ndarray:
        """(n,) mask of the frames that have the head near its usual pose, and nearly still."""
        if len(frames) == 0:
            return np.zeros(0, bool)
        is_slow = np.linalg.norm(self.cap_velocity(frames), axis=1) < FRONTAL_SPEED
        return is_slow & (self.degrees_turned(frames) < FRONTAL_DEGREES)

    def sample_frames(self) -> np.ndarray:
        """Frames spread evenly, and the fastest turn in each part of the session, which pins the clock."""
        speed = np.linalg.norm(self.cap_velocity(self.all_frames), axis=1)
        frames = np.flatnonzero(np.isfinite(speed))
        turning = [part[speed[part].argmax()] for part in np.array_split(frames, TURNING_FRAMES) if len(part)]
        return np.union1d(thinned(frames, EVEN_FRAMES), turning).astype(int)
