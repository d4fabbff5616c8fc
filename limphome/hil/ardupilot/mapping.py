"""What a kind of vehicle brings to ArduPilot. Shared code asks its mapping, and never which kind it has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from limphome.hil.ardupilot.binaries import find_binary, program_at
from limphome.scenarios.missions import MissionItem
from limphome.scenarios.scenario import Scenario
from limphome.simulation.kinds import KINDS

LOW_US, MIDDLE_US, HIGH_US = 1000, 1500, 2000


@dataclass(frozen=True)
class ArduPilotMapping:
    """Its functions get the nominal vehicle. Only the plants in `physics` have the true one."""

    firmware: str  # as `sitl install` calls it
    mav_types: tuple[int, ...]  # those that its heartbeat may give
    functions: Mapping[str, int]  # the outputs from SERVO1 on: the name of each, and its SERVOn_FUNCTION
    mixer: Callable[[Any], np.ndarray]  # (actuators, outputs): the share of each output that moves each actuator
    tune: Callable[[Any, float], dict[str, float]]  # (vehicle, speed)
    radio_failsafe: str  # the parameter that switches it on
    physics: Mapping[str, Any]  # a class of SitlPlant for each value of `ardupilot.physics`
    telemetry: Callable[..., Any]  # a Telemetry
    servo_override: Callable[..., Any]  # a ServoOverride
    own_faults: tuple[str, ...]  # those of `sitl inject` that no other kind has
    command_exponent: float = 1.0  # a propeller's command is the mixer's level to this power
    idle_functions: Callable[[Any], Sequence[int]] = lambda vehicle: ()  # those that this vehicle must not have
    # For each actuator, any SERVOn_FUNCTION that is meant for it alone, with the sign of its command.
    part_functions: Callable[[Any], Sequence[Mapping[int, float]]] = lambda vehicle: [{}] * len(vehicle.actuators)
    one_way_functions: Callable[[Mapping[str, float]], Sequence[int]] = lambda parameters: ()  # from MIN, not TRIM
    logged_as: tuple[str, ...] = ()  # the common channel of each output, where a log has them
    arming_mode: str = "AUTO"
    run_up_s: Callable[[Any, Any], float] = lambda vehicle, route: 0.0  # from rest until it can start the route
    departure: Callable[[Any], list[MissionItem]] = lambda route: []  # the mission's first items
    route_parameters: Callable[[Any, Any], dict[str, float]] = lambda vehicle, route: {}  # over those of the tune
    calibration_overrides: Sequence[Mapping[str, Any]] = ({},)  # taken in turn by the calibration runs
    is_fit_to_learn: Callable[[Mapping[str, Any]], bool] = lambda scores: True  # of a calibration run

    def rest_us(self, function: float, parameters: Mapping[str, float]) -> int:
        """Where an output of ours rests, and the stick that goes with it."""
        return LOW_US if function in self.one_way_functions(parameters) else MIDDLE_US


def mapping_of(kind: str) -> ArduPilotMapping:
    return resolve_name(KINDS[kind].ardupilot)


def binary_for(scenario: Scenario) -> Path:
    stated = scenario.ardupilot.binary
    return program_at(scenario.locate(stated)) if stated else find_binary(mapping_of(scenario.vehicle.kind).firmware)
