"""Faults on ArduPilot's own models, which it makes by `SIM_*` parameter (Table 2 of the TS-MSCNN paper)."""

from limphome.core.errors import InputError, suggest
from limphome.hil.ardupilot.mapping import HIGH_US, MIDDLE_US, mapping_of
from limphome.hil.ardupilot.versions import RENAMED_IN, Firmware, named_for
from limphome.hil.mavlink.station import LinkError, Station
from limphome.scenarios.missions import METRES_PER_DEGREE
from limphome.simulation.kinds import KINDS

FOLLOWS_TRIM = 135  # the SERVOn_FUNCTION that holds an output at SERVOn_TRIM
VIBRATION_HZ = 130
MOTOR_OUTPUTS = {"engine": 2, "left-thruster": 0, "right-thruster": 2}  # as its own models are wired, from 0
SURFACE_OUTPUTS = {"aileron": 0, "elevator": 1, "rudder": 3}
OUTPUTS = MOTOR_OUTPUTS | SURFACE_OUTPUTS

# Each fault, what its value means, and the least, usual and greatest value.
FAULTS = {
    **dict.fromkeys(MOTOR_OUTPUTS, ("the share of its thrust that is left", 0, 0, 1)),
    **dict.fromkeys(SURFACE_OUTPUTS, ("where it sticks, as a share of its travel", -1, 0, 1)),
    "vibration": ("its amplitude in m/s²", 0.01, 20, 200),
    "gps": ("a jump north in metres, or 0 for no fix", -1e4, 0, 1e4),
    "compass": ("1, as every compass stops", 1, 1, 1),
    "airspeed": ("the speed in m/s at which it sticks", 0.01, 1, 200),
    "accelerometer": ("the reading in m/s² at which the first sticks", 0.01, 1, 200),
    "gyro": ("1, as the first stops", 1, 1, 1),
    "rc": ("1, as the receiver falls silent", 1, 1, 1),
}


def checked_value(fault: str, value: float | None) -> float:
    if fault not in FAULTS:
        raise InputError(f"ArduPilot's own models have no fault '{fault}'. {suggest(fault, FAULTS)}")
    meaning, least, usual, greatest = FAULTS[fault]
    if value is not None and not least <= value <= greatest:
        raise InputError(f"The value of '{fault}' is {meaning}: from {least:g} to {greatest:g}, not {value:g}.")
    return usual if value is None else value


def parameters_of(fault: str, value: float, firmware: Firmware) -> dict[str, float]:
    """In the order in which they must be set."""
    if fault in MOTOR_OUTPUTS:
        output = MOTOR_OUTPUTS[fault]
        return {"SIM_ENGINE_FAIL": 1 << output if firmware[:2] >= RENAMED_IN else output, "SIM_ENGINE_MUL": value}
    if fault in SURFACE_OUTPUTS:
        servo = f"SERVO{SURFACE_OUTPUTS[fault] + 1}"
        width_us = round(MIDDLE_US + value * (HIGH_US - MIDDLE_US))
        return {f"{servo}_FUNCTION": FOLLOWS_TRIM, f"{servo}_TRIM": width_us}
    tones = {f"SIM_VIB_FREQ_{axis}": VIBRATION_HZ for axis in "XYZ"}
    others: dict[str, dict[str, float]] = {
        "vibration": {**tones, "SIM_ACC1_RND": value, "SIM_ACC2_RND": value},  # neither half does anything alone
        "gps": {"SIM_GPS1_GLTCH_X": value / METRES_PER_DEGREE} if value else {"SIM_GPS1_ENABLE": 0},
        "compass": {f"SIM_MAG{number}_FAIL": 1 for number in (1, 2, 3)},  # 2 should freeze it, but runs away
        "airspeed": {"SIM_ARSPD_FAIL": value},
        "accelerometer": {"SIM_ACCEL1_FAIL": value},
        "gyro": {"SIM_GYR_FAIL_MSK": 1},  # with every gyro stopped, SITL hangs
        "rc": {"SIM_RC_FAIL": 1},
    }
    return named_for(firmware, others[fault])


def healthy_values(station: Station, fault: str, parameters: dict[str, float]) -> dict[str, float]:
    """What these parameters are now. Raises unless this vehicle can have the fault."""
    station.require_simulation("inject a fault")
    owner = next((each for each in map(mapping_of, KINDS) if fault in each.own_faults), None)
    if owner and station.latest["HEARTBEAT"].type not in owner.mav_types:
        raise LinkError(f"This vehicle has no {fault}.")
    functions = [f"SERVO{OUTPUTS[fault] + 1}_FUNCTION"] if fault in OUTPUTS else []
    values = station.read_parameters(*(needed := dict.fromkeys([*parameters, *functions])))
    if missing := [name for name in needed if name not in values]:
        raise LinkError(f"This firmware cannot make the fault '{fault}': it has no {', '.join(missing)}.")
    if owner and any(values[name] not in (owner.functions[fault], FOLLOWS_TRIM) for name in functions):
        raise LinkError(f"Output {OUTPUTS[fault] + 1} of this vehicle is not its {fault}.")
    return {name: values[name] for name in parameters}
