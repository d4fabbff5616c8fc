"""A real vehicle's parameters, sorted into those that a simulation can fly by and those that it must set aside."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from limphome.core.errors import InputError

Parameters = dict[str, float]
SetAside = defaultdict[str, list[str]]  # names, by reason

# Each reason, and the beginnings of the names that it is given for.
_SET_ASIDE = {
    "They belong to the real board, its ports or its logs.": (
        r"BRD_ CAN_ SERIAL SR\d+_ MAV\d*_ SYSID_ TELEM_ NET_ DDS_ LOG_ SCHED_ STAT_ SYS_NUM FORMAT_VERSION GCS_PID "
        r"OSD MSP VTX_ FRSKY_ NMEA_ DID_ BTN_ RELAY ESC_TLM KDE_ MOT_PWM MOT_SAFE ONESHOT_ SERVO_(?!AUTO_TRIM) "
        r"NTF_ (MIS|FENCE|RALLY|CMD)_TOTAL"
    ),
    "They describe the real sensors and their calibration.": (
        r"INS_(?!(GYRO|ACCEL)_FILTER) COMPASS_ BARO GND_ GPS ARSPD(?!_(USE|OPTIONS|WIND_)) CUST_ROT EAHRS_ FFT_ "
        r"AHRS_(ORIENT|TRIM_|CUSTOM_|EKF_) EK[2F]_ EK3_(ENABLE|IMU_MASK|PRIMARY|AFFINITY|SRC) RNGFND FLOW_ VISO_ "
        r"BCN_ PRX RPM TEMP WENC WRC WNDVN_ PLND_"
    ),
    "They belong to the pilot's transmitter.": (
        r"RC\d*_ RCMAP_ FLTMODE MODE[\d_] RSSI_ TUNE_ THR_FS_VALUE FS_THR_VALUE OVERRIDE_CHAN MANUAL_RCMASK RST_"
    ),
    "The simulation arms the vehicle with every check on, and starts it from rest.": (
        r"ARMING_ INITIAL_MODE TKOFF_(THR_MINACC|THR_MINSPD|ACCEL_CNT) AUTO_(KICKSTART|TRIGGER_PIN)"
    ),
    "They are for what is not simulated, such as batteries, lift motors, payloads, scripts and terrain.": (
        r"BATT FWD_BAT_ FS_BATT_ Q_ QWIK_ ICE_ EFI_ GEN_ TRQ SAIL_ SOAR_ CHUTE_ LGR_ CAM MNT GRIP_ SPRAY_ ADSB_ AVD_ "
        r"AIS_ AFS_ SCR_ TERRAIN_ FOLL"
    ),
    "They set up another simulation.": r"SIM_",
}
_REASONS = {reason: re.compile("|".join(names.split())) for reason, names in _SET_ASIDE.items()}

# ArduPlane's names before 4.5: today's name for each, and the factor to today's unit.
_EARLIER = {
    "ARSPD_FBW_MIN": ("AIRSPEED_MIN", 1.0),
    "ARSPD_FBW_MAX": ("AIRSPEED_MAX", 1.0),
    "TRIM_ARSPD_CM": ("AIRSPEED_CRUISE", 0.01),
    "TRIM_PITCH_CD": ("PTCH_TRIM_DEG", 0.01),
    "LIM_ROLL_CD": ("ROLL_LIMIT_DEG", 0.01),
    "LIM_PITCH_MAX": ("PTCH_LIM_MAX_DEG", 0.01),
    "LIM_PITCH_MIN": ("PTCH_LIM_MIN_DEG", 0.01),
    "LAND_PITCH_CD": ("LAND_PITCH_DEG", 0.01),
    "MIN_GNDSPD_CM": ("MIN_GROUNDSPEED", 0.01),
    "ALT_HOLD_RTL": ("RTL_ALTITUDE", 0.01),
    "ALT_HOLD_FBWCM": ("CRUISE_ALT_FLOOR", 0.01),
}
# Before 3.8 a switch chose the mixer, which had fixed outputs.
_EARLIER_MIXERS = {
    **dict.fromkeys(("ELEVON_MIXING", "ELEVON_OUTPUT"), (("SERVO1_FUNCTION", 77), ("SERVO2_FUNCTION", 78))),
    "VTAIL_OUTPUT": (("SERVO2_FUNCTION", 79), ("SERVO4_FUNCTION", 80)),
}
_OWNERS = {"plane": "TECS_|RLL2SRV_", "rover": "ATC_STR_|CRUISE_THROTTLE", "copter or submarine": "ATC_RAT_|RATE_RLL_"}


def sort_dump(values: Mapping[str, float], firmware: str, source: Path) -> tuple[Parameters, SetAside]:
    """The tune, limits, failsafes and servos under today's names, and what is set aside."""
    owners = [owner for owner, names in _OWNERS.items() if any(re.match(names, name) for name in values)]
    if owners and firmware not in owners:
        raise InputError(
            f"{source} holds the parameters of a {owners[0]}, and this vehicle runs Ardu{firmware.title()}."
        )
    kept: Parameters = {}
    set_aside: SetAside = defaultdict(list)
    for name, value in _upgraded(values).items():
        if reason := next((reason for reason, names in _REASONS.items() if names.match(name)), None):
            set_aside[reason].append(name)
        else:
            kept[name] = value
    return kept, set_aside


def _upgraded(values: Mapping[str, float]) -> Parameters:
    """What ArduPlane makes of an older version's parameters when it is upgraded. Today's names win."""
    rest, made = dict(values), Parameters()
    for name in rest.keys() & _EARLIER.keys():
        made[_EARLIER[name][0]] = rest.pop(name) * _EARLIER[name][1]
    for name in sorted(rest.keys() & _EARLIER_MIXERS.keys()):
        made |= dict(_EARLIER_MIXERS[name]) if rest.pop(name) else {}
    for axis in ("RLL", "PTCH"):
        if f"{axis}2SRV_P" in rest:  # the attitude gains of 4.0 and before, as in AP_RollController::convert_pid
            defaults = {"P": 1.0, "I": 0.3, "D": 0.08, "FF": 0.0, "IMAX": 3000.0}
            p, i, d, forward, most = (rest.pop(f"{axis}2SRV_{name}", usual) for name, usual in defaults.items())
            lag_s = rest.setdefault(f"{axis}2SRV_TCONST", 0.5)
            gains = {"FF": forward + max((p - i * lag_s) * lag_s - d, 0), "P": d, "I": i * lag_s, "D": 0.0}
            made |= {f"{axis}_RATE_{name}": gain for name, gain in (gains | {"IMAX": most / 4500}).items()}
    return made | rest
