"""ArduRover's telemetry, and our servo override beside it."""

import math
from typing import Any

import numpy as np

from limphome.controllers.boat.design import best_yaw_nm
from limphome.controllers.boat.supervisor import GENTLE_SPEED
from limphome.core.maths import clip, wrap
from limphome.dynamics.boat.hull import YAW
from limphome.dynamics.boat.propulsion import thrust_n
from limphome.health import Condition
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.rover.tuning import navigation
from limphome.hil.ardupilot.servo_override import Responses, ServoOverride
from limphome.hil.ardupilot.telemetry import Readers, Telemetry
from limphome.simulation.kernel import ALLOCATE, GUIDE, HOLD

STEERING_AXIS, SPEED_AXIS = 5, 4  # of PID_TUNING
HEADING_LEAD_RAD = 0.2  # the furthest that the heading asked of a boat may run ahead of its bow


class RoverTelemetry(Telemetry):
    axes = 2
    turn_target_radps = speed_target_mps = 0.0

    def subscribe(self, fast_hz: int) -> Readers:
        self.station.set_parameters({"GCS_PID_MASK": 3})
        return {
            "ATTITUDE": (fast_hz, self._heading),
            "LOCAL_POSITION_NED": (5, self._position),
            "PID_TUNING": (fast_hz, self._targets),
        }

    def _heading(self, message: Any) -> None:
        self.put("heading", message.yaw)
        self.put("body_rate", message.yawspeed)

    def _targets(self, message: Any) -> None:
        if message.axis == STEERING_AXIS:
            self.turn_target_radps = math.radians(message.desired)
        elif message.axis == SPEED_AXIS:
            self.speed_target_mps = message.desired


class RoverOverride(ServoOverride):
    """ArduRover asks for a rate of turn, which adds up to the heading that the ANN-PID holds."""

    def __init__(self, plant: SitlPlant) -> None:
        super().__init__(plant)
        self._heading_rad = float(self._pilot["yaw_command_rad"])
        self._is_replanning = self._had_servos = False
        self._authority, self._is_stopped = 1.0, False
        self._best_share = (
            best_yaw_nm(self._vehicle, plant.scenario.route.speed_mps) / self._vehicle.greatest_effort[YAW]
        )
        self._thrusts_n = self._pilot["allocator"]["thrusters"]["thrust_n"][: len(self._vehicle.thrusters)]

    def steer(self, asked: np.ndarray) -> None:
        pilot, telemetry = self._pilot, self._telemetry
        self._stages(GUIDE)
        yaw_rad = pilot["estimate"]["yaw_rad"]
        if self._has_servos and not self._had_servos:
            self._heading_rad, pilot["heading_pid"]["integral"], pilot["speed_integral_n"] = yaw_rad, 0.0, 0.0
        self._had_servos = self._has_servos
        lead_rad = wrap(self._heading_rad + telemetry.turn_target_radps * self._bus["dt_s"] - yaw_rad)
        self._heading_rad = wrap(yaw_rad + clip(lead_rad, -HEADING_LEAD_RAD, HEADING_LEAD_RAD))
        pilot["yaw_command_rad"], pilot["turn_command_radps"] = self._heading_rad, telemetry.turn_target_radps
        pilot["speed_command_mps"], pilot["station"]["holding"] = telemetry.speed_target_mps, 0.0
        if self._has_servos:
            self._stages(HOLD | ALLOCATE)
        else:
            self._commands[:], self._bus["power_cut"] = asked, False
            self._follow(asked.tolist())

    def _follow(self, asked: list[float]) -> None:
        """Keep the allocator at ArduRover's commands, for the trace and for when it takes over."""
        laws, speed_mps = self._vehicle.thruster_laws, float(self._pilot["flow_mps"])
        inflows_mps = [(1 - law.wake_fraction) * law.forward * speed_mps for law in laws]
        self._thrusts_n[:] = list(map(thrust_n, laws, asked, inflows_mps))
        if len(asked) > len(laws):
            gears = self._pilot["allocator"]["gears"][len(laws) : len(asked)]
            gears["plan_rad"] = gears["command_rad"] = gears["angle_rad"] = asked[len(laws) :]

    def _needs_servos(self) -> bool:
        return bool(self._conditions[: len(self._commands)].any())

    def _advise(self) -> None:
        """Each piece of advice is taken back when its cause has gone."""
        authority = round(min(self._pilot["supervisor"]["authority"]["yaw"] / self._best_share, 1.0), 1)
        if bool(self._bus["mayday"]) != self._is_stopped:
            self._is_stopped = not self._is_stopped
            self._announce("stopping the boat" if self._is_stopped else "going on")
            self._station.set_mode("HOLD")
            self._is_replanning = not self._is_stopped
        elif not self._is_stopped and 0 < authority != self._authority:
            self._authority = authority
            self._station.set_mode("HOLD")
            self._is_replanning = True
        elif self._is_replanning and self._station.is_settled:  # it plans its corners as it enters AUTO
            self._station.set_mode("AUTO")
            self._is_replanning = False

    def _actuator_responses(self) -> Responses:
        responses, limit = Responses(), round(100 * GENTLE_SPEED**2)
        if self._authority < 1:
            retuned = navigation(self._vehicle, self.batch.scenario.route.speed_mps, self._authority)
            responses[f"navigating with {self._authority:.0%} of the steering"] = retuned
        is_damaged = Condition.DAMAGED in self._conditions[: len(self._commands)]
        if is_damaged and not self._has_servos and limit < self._usual["MOT_THR_MAX"]:
            responses[f"limiting the throttle to {limit}%"] = {"MOT_THR_MAX": limit}
        return responses
