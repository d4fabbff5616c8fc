"""Every score: its name, its type, and how a report shows it. docs/scenarios.md defines them."""

from typing import NamedTuple


class Score(NamedTuple):
    label: str
    format: str = ""
    type: type = float


def _yes_or_no(label: str) -> Score:
    return Score(label, type=bool)


def _count(label: str) -> Score:
    return Score(label, "d", int)


TRACKING_SCORES = {
    "completed": _yes_or_no("Route finished"),
    "crashed": _yes_or_no("Crashed"),
    "time_s": Score("Time (s)", ".1f"),
    "time_lost_s": Score("Time lost (s)", ".1f"),
    "cross_track_rms_m": Score("Cross-track RMS (m)", ".2f"),
    "cross_track_max_m": Score("Cross-track max (m)", ".2f"),
}
BOAT_SCORES = {
    "heading_rms_deg": Score("Heading error RMS (°)", ".1f"),
    "station_rms_m": Score("Off station, RMS (m)", ".2f"),
    "station_max_m": Score("Off station, worst (m)", ".2f"),
}
FLIGHT_SCORES = {
    "height_rms_m": Score("Height error RMS (m)", ".2f"),
    "airspeed_rms_mps": Score("Airspeed error RMS (m/s)", ".2f"),
    "stall_margin_deg": Score("Least stall margin (°)", ".1f"),
    "touchdown_miss_m": Score("Touchdown miss (m)", ".1f"),
    "touchdown_sink_mps": Score("Touchdown sink rate (m/s)", ".1f"),
}
EFFORT_SCORES = {
    "energy_wh": Score("Energy (Wh)", ".1f"),
    "actuator_activity_per_s": Score("Actuator activity (travels/s)", ".2f"),
    "damaged_revolutions": Score("Revolutions on a damaged propeller", ".0f"),
}
DETECTION_SCORES = {
    "dormant_s": Score("Fault dormant (s)", ".2f"),
    "detection_delay_s": Score("Detection delay (s)", ".2f"),
    "isolation_delay_s": Score("Isolation delay (s)", ".2f"),
    "isolated": _yes_or_no("Right part and condition named"),
    "false_alarms": _count("False alarms"),
}
RIG_SCORES = {
    "latency_p99_ms": Score("Window to command, p99 (ms)", ".1f"),
    "jitter_p99_ms": Score("Tick jitter, p99 (ms)", ".1f"),
    "missed_deadlines": _count("Missed deadlines"),
    "dropped_samples": _count("Lost samples"),
    "sensor_faults": _count("Sensor faults"),
}
COMMON_SCORES = TRACKING_SCORES | EFFORT_SCORES | DETECTION_SCORES
SCORES = TRACKING_SCORES | BOAT_SCORES | FLIGHT_SCORES | EFFORT_SCORES | DETECTION_SCORES | RIG_SCORES
