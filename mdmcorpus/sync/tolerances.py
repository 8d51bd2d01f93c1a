"""What sync assumes of recorders and cabins, and how well it must do."""

FRAME = 1 / 60  # seconds: one frame of video. A clock that may be further off than this is flagged
DRIFT_SD = 75e-6  # seconds a second. A rule of thumb: consumer recorders drift by up to twice this
# Seconds that sound takes over 0.86 m, a rule of thumb for the distance between two microphones in a car. Sounds from
# different places reach them with lags that differ by up to twice this.
PATH_SPREAD = 0.0025
