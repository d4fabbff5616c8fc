"""Aid for ArduRover, as a boat."""

import numpy as np

from limphome.controllers.boat.supervisor import GENTLE_SPEED
from limphome.core.maths import clip, wrap
from limphome.dynamics.boat.file import Boat
from limphome.health import Condition
from limphome.hil.ardupilot.aid import Aid
from limphome.hil.ardupilot.tuning import boat_navigation
from limphome.hil.ardupilot.world import World
from limphome.simulation.kernel import ALLOCATE, GUIDE, HOLD
from limphome.simulation.monitors import MonitorBank

HEADING_LEAD_RAD = 0.2  # the furthest that the heading asked of a boat may run ahead of its bow


class BoatAid(Aid):
    """ArduRover asks for a rate of turn, which adds up to the heading that the ANN-PID holds."""

    def __init__(self, world: World, monitors: MonitorBank) -> None:
        super().__init__(world, monitors)
        self._heading_rad, count = float(self._pilot["yaw_command_rad"]), len(self._commands)
        self._is_replanning = self._had_servos = False
        self._thrusts_n = self._pilot["allocator"]["each"]["setting"][:count]
        self._thrust_laws = self._pilot["supervisor"]["thrusters"][["ahead", "astern"]][:count].tolist()

    def steer(self, asked: np.ndarray) -> None:
        pilot, told = self._pilot, self._telemetry
        self._stages(GUIDE)
        yaw_rad = pilot["estimate"]["yaw_rad"]
        if self._has_servos and not self._had_servos:
            self._heading_rad, pilot["heading_pid"]["integral"], pilot["speed_integral_n"] = yaw_rad, 0.0, 0.0
        self._had_servos = self._has_servos
        lead_rad = wrap(self._heading_rad + told.turn_target_radps * self._bus["dt_s"] - yaw_rad)
        pilot["yaw_command_rad"] = self._heading_rad = wrap(
            yaw_rad + clip(lead_rad, -HEADING_LEAD_RAD, HEADING_LEAD_RAD)
        )
        pilot["turn_command_radps"], pilot["speed_command_mps"] = told.turn_target_radps, told.speed_target_mps
        if self._has_servos:
            self._stages(HOLD | ALLOCATE)
        else:
            self._commands[:], self._bus["power_cut"] = asked, False
            self._thrusts_n[:] = [  # for the trace
                (ahead if each > 0 else astern) * each * abs(each)
                for each, (ahead, astern) in zip(asked.tolist(), self._thrust_laws, strict=True)
            ]

    def _needs_servos(self) -> bool:
        return bool(self._conditions[: len(self._commands)].any())

    def _advise(self) -> None:
        authority, boat = round(self._pilot["supervisor"]["yaw_authority"], 1), self._vehicle
        if self._bus["mayday"]:
            if self._is_new("stopping the boat"):
                self._station.set_mode("HOLD")
        elif isinstance(boat, Boat) and 0 < authority < 1 and Condition.SUSPECT not in self._conditions:
            navigation = boat_navigation(boat, self.batch.scenario.route.speed_mps, authority)
            if self._is_new(f"navigating with {authority:.0%} of the steering"):
                self._station.set_parameters(navigation)
                self._station.set_mode("HOLD")
                self._is_replanning = True
            elif self._is_replanning and self._station.is_settled:  # it plans its corners as it enters AUTO
                self._station.set_mode("AUTO")
                self._is_replanning = False
        if not self._has_servos and Condition.DAMAGED in self._conditions[: len(self._commands)]:
            limit = round(100 * GENTLE_SPEED**2)
            self._set_once(f"limiting the throttle to {limit}%", {"MOT_THR_MAX": limit})
