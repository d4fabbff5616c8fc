"""The names of the scores."""

COMMON_SCORES = (
    "completed",
    "crashed",
    "time_s",
    "cross_track_rms_m",
    "cross_track_max_m",
    "energy_wh",
    "damaged_revolutions",
    "detection_delay_s",
    "isolated",
    "false_alarms",
)
