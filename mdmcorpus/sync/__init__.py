"""Every device's clock on the session's: by shared sound, by a clap that is seen, or by hand.

`step` alone reads the session. It runs these stages:

1. Observe each recording: its sound (`track`, `transients`), or a clapboard in its depth frames (`sight`).
2. Match two recordings' sound (`shared_sound`), by `waveform` or else by `rhythm`. A *match* is a moment that both
   heard, and its *lag* is what must be added to the one's time to get the other's.
3. Fit a clock to the lags (`fit`, `drift`, `levels`), and gather mutually aligned recordings in `groups`.
4. Put each group on the session's clock (`ties`), and honour the times that a person gave (`hand_times`).

Times are in seconds unless a name or a comment gives another unit.
"""
