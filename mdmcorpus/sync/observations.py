"""What the detectors find: claps in one recording, and matches between two."""

from typing import NamedTuple

import numpy as np


class Clap(NamedTuple):
    time: float  # on the device's clock
    level: float = 0  # dB relative to the recording's loudest clap, or to the fastest that it saw
    rise: float = np.nan  # dB above the sound just before; NaN for a clap that was seen


class Matches(NamedTuple):
    """A track heard at `times` what another heard at `times + lags`, each counting from its own start."""

    times: np.ndarray  # (n,) seconds
    lags: np.ndarray  # (n,) seconds
    noise: float | None  # the error of one lag in seconds, or None if it is to be estimated from the lags
    support: int  # how many of them agree on a clock
    rival_support: int  # the support of the next best set of lags
