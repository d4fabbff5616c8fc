"""A scenario's faults as those of ArduPilot's own models, set and cleared on time."""

import math
from dataclasses import dataclass, field

import numpy as np

from limphome.core.errors import InputError
from limphome.dynamics.faults import Fault
from limphome.dynamics.parts import Actuator
from limphome.hil.ardupilot import sim_faults
from limphome.hil.ardupilot.mapping import HIGH_US, MIDDLE_US, mapping_of
from limphome.hil.mavlink.station import Station
from limphome.scenarios.scenario import Scenario
from limphome.simulation.jobs import Job

NEARLY_ZERO = 0.01  # a stuck reading of zero would mean no fault
_SENSOR_FAULTS = {
    ("gps", "cut"): ("gps", 0.0),
    ("magnetometer", "cut"): ("compass", 1.0),
    ("compass", "cut"): ("compass", 1.0),
    ("pitot", "cut"): ("airspeed", NEARLY_ZERO),
    ("pitot", "freeze"): ("airspeed", math.nan),
    ("accelerometer", "cut"): ("accelerometer", NEARLY_ZERO),
    ("gyro", "cut"): ("gyro", 1.0),
}


@dataclass
class _Injection:
    """A `value` of NaN is whatever the part has at the onset."""

    fault: str
    value: float
    at_s: float
    end_s: float = math.inf
    healthy: dict[str, float] = field(default_factory=dict, compare=False)
    faulty: dict[str, float] = field(default_factory=dict, compare=False)
    is_confirmed: bool = field(default=False, compare=False)


class FaultSchedule:
    """Refuses, when it is made, any fault that these models cannot have."""

    def __init__(self, job: Job) -> None:
        injections = _injections(job.scenario)
        self._injections = [] if job.variant == "healthy" else injections

    def prepare(self, station: Station) -> None:
        self._firmware = station.firmware()
        for each in self._injections:
            parameters = sim_faults.parameters_of(each.fault, float(np.nan_to_num(each.value)), self._firmware)
            each.healthy = sim_faults.healthy_values(station, each.fault, parameters)

    def is_radio_lost(self, t_s: float) -> bool:
        return any(each.fault == "rc" and t_s >= each.at_s for each in self._injections)

    def update(self, station: Station, t_s: float) -> list[tuple[float, str]]:
        """Returns a line for each fault whose echo has just come."""
        events = []
        for each in list(self._injections):
            if t_s >= each.end_s:
                station.set_parameters(each.healthy)
                self._injections.remove(each)
            elif t_s >= each.at_s and not each.faulty:
                value = _present_value(each.fault, station) if math.isnan(each.value) else each.value
                each.faulty = sim_faults.parameters_of(each.fault, value, self._firmware)
                station.set_parameters(each.faulty)
            elif each.faulty and not each.is_confirmed and station.is_settled:
                each.is_confirmed = True
                settings = ", ".join(f"{name} = {value:g}" for name, value in each.faulty.items())
                events.append((t_s, f"ArduPilot has confirmed {settings}"))
        return events

    def undo(self, station: Station) -> None:
        for each in self._injections:
            if each.faulty:
                station.set_parameters(each.healthy)
        station.settle()


def _present_value(fault: str, station: Station) -> float:
    if fault == "airspeed":
        return station.latest["VFR_HUD"].airspeed
    width_us = getattr(station.latest["SERVO_OUTPUT_RAW"], f"servo{sim_faults.SURFACE_OUTPUTS[fault] + 1}_raw")
    return (width_us - MIDDLE_US) / (HIGH_US - MIDDLE_US)


def _injections(scenario: Scenario) -> list[_Injection]:
    by_part = [(fault.target, _translate(fault, index, scenario)) for index, fault in enumerate(scenario.faults)]
    vehicle, outputs, injections = scenario.nominal_vehicle, sim_faults.OUTPUTS, list[_Injection]()
    rows = list(zip(vehicle.actuators, mapping_of(vehicle.kind).mixer(vehicle), strict=True))
    for _, injection in by_part:
        if injection.fault in outputs:
            linked = [part.name for part, row in rows if row[outputs[injection.fault]]]
            if any((name, injection) not in by_part for name in linked):
                raise InputError(
                    f"{scenario.source}: ArduPilot's own model moves {' and '.join(linked)} as one, so they can only "
                    'fail alike. For one at a time, use physics = "limphome".'
                )
        if injection not in injections:
            injections.append(injection)
    if sum(each.fault in sim_faults.MOTOR_OUTPUTS for each in injections) > 1:
        raise InputError(f"{scenario.source}: ArduPilot's own models take one fault of thrust in a run.")
    rc_loss_s = scenario.ardupilot.rc_loss_at_s
    return injections if rc_loss_s is None else [*injections, _Injection("rc", 1, rc_loss_s)]


def _translate(fault: Fault, index: int, scenario: Scenario) -> _Injection:
    part = scenario.vehicle.parts[fault.target]
    found = _on_actuator(fault, part, scenario) if isinstance(part, Actuator) else _on_sensor(fault, part.role)
    if not found or fault.ramp_s:
        raise InputError(
            f"{scenario.source}: faults.{index}: ArduPilot's own models cannot make this '{fault.kind}' fault of "
            f"'{fault.target}'{' with a ramp' if found else ''}. physics = \"limphome\" has every fault."
        )
    return _Injection(*found, fault.at_s, fault.end_s or math.inf)


def _on_actuator(fault: Fault, part: Actuator, scenario: Scenario) -> tuple[str, float] | None:
    if fault.kind == "propeller_damage":
        return "vibration", fault.severity * sim_faults.checked_value("vibration", None)
    vehicle, mapping = scenario.nominal_vehicle, mapping_of(scenario.vehicle.kind)
    shares = zip(mapping.functions, mapping.mixer(vehicle)[vehicle.slots[part.name]], strict=True)
    found = [(name, share) for name, share in shares if share and name in mapping.own_faults]
    if len(found) != 1:
        return None
    [(name, sign)] = found
    if part.role != "surface":
        return (name, 1 - fault.severity) if fault.kind in ("dead", "lost_effectiveness") else None
    if fault.kind == "hard_over":
        return name, sign * (1 if fault.towards == "positive" else -1)
    if fault.kind == "stuck":
        return name, math.nan if fault.angle_deg is None else sign * math.radians(fault.angle_deg) / part.high
    return None


def _on_sensor(fault: Fault, role: str) -> tuple[str, float] | None:
    if (role, fault.kind, fault.channel) == ("gps", "bias", "north_m") and fault.size:
        return "gps", fault.size
    if (role, fault.kind, fault.severity) == ("pitot", "blocked", 1):
        return "airspeed", NEARLY_ZERO
    return None if fault.channel else _SENSOR_FAULTS.get((role, fault.kind))
