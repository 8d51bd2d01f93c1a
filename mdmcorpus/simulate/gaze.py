"""Head poses and gaze of many drivers, as labels only, with a known distribution of gaze for each pose.

Gaze is a bent function of the pose, plus each driver's own offset and gain, plus noise that lasts for a glance, grows
with the turn, and is correlated between the two angles. Drivers' traits are Gaussian, so for a new driver all of it is.
"""

import numpy as np
import pandas as pd

from mdmcorpus.geometry.pose import ANGLES, POSITION
from mdmcorpus.simulate.car import EYES

OFFSET_SD = np.array([2.0, 1.5])  # degrees of azimuth and elevation, between drivers
GAIN_SD = 0.08  # between drivers
WITHIN_GLANCE = 0.2  # of the noise's size changes from frame to frame


def _mean_and_root(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the (n, 2, 2) root of the noise's covariance."""
    yaw, pitch, driving = rows["yaw"].to_numpy(), rows["pitch"].to_numpy(), rows["driving"].to_numpy(float)
    lean, rise = (rows[["y", "z"]].to_numpy() - EYES[1:]).T
    azimuth = yaw + (14 + 8 * driving) * np.tanh(yaw / 15) - 40 * lean + 0.1 * rows["roll"].to_numpy()
    elevation = -pitch - 9 * np.tanh(pitch / 8) - 30 * rise - 0.002 * yaw**2
    size = 1 + 0.4 * driving
    root = np.zeros((len(rows), 2, 2))
    root[:, 0, 0] = size * (3 + 4 * np.tanh(np.abs(yaw) / 20))
    root[:, 1, 0] = size * np.tanh(yaw / 30)
    root[:, 1, 1] = size * (2.5 + 0.12 * pitch.clip(0))
    return np.column_stack([azimuth, elevation]), root


def true_distribution(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The mean and (n, 2, 2) covariance of a new driver's gaze."""
    mean, root = _mean_and_root(rows)
    return mean, root @ root.mT + np.diag(OFFSET_SD**2) + GAIN_SD**2 * mean[:, :, None] ** 2 * np.eye(2)


def gaze_labels(drivers: int = 16, glances: int = 300, seed: int = 0) -> pd.DataFrame:
    """Like `mdm export --training`. A glance has 20 frames on average."""
    rng = np.random.default_rng(seed)
    count = drivers * glances
    glance = np.repeat(np.arange(count), rng.integers(5, 36, count))  # of each frame
    driver = glance // glances
    aside = rng.random(count) < 0.6
    yaw, pitch = np.where(aside, (rng.normal(-8, 24, count), rng.gamma(2, 5, count) - 7), rng.normal(0, 3, (2, count)))
    angles = np.column_stack([yaw, pitch, rng.normal(-0.08 * yaw, 3)])[glance] + rng.normal(0, 0.4, (len(glance), 3))
    position = EYES + rng.normal(0, 0.02, (drivers, 3))[driver] + rng.normal(0, 0.015, (count, 3))[glance]
    position[:, 1] += 0.09 * np.sin(np.radians(angles[:, 0]))
    rows = pd.DataFrame(np.hstack([position, angles]), columns=POSITION + ANGLES)
    rows = rows.assign(
        driver=[f"driver{n:02d}" for n in driver], glance=glance, driving=glance % glances >= glances / 2
    )
    mean, root = _mean_and_root(rows)
    glance_noise = rng.normal(size=(count, 2))[glance]
    frame_noise = rng.normal(size=mean.shape)
    noise = np.sqrt(1 - WITHIN_GLANCE**2) * glance_noise + WITHIN_GLANCE * frame_noise
    gaze = mean * rng.normal(1, GAIN_SD, (drivers, 2))[driver] + rng.normal(0, OFFSET_SD, (drivers, 2))[driver]
    gaze += (root @ noise[..., None])[..., 0]
    return rows.assign(azimuth=gaze[:, 0], elevation=gaze[:, 1])
