"""A mission's items as ArduRover steers them, after its mode_auto.cpp. It takes no notice of altitudes.

A circle and a return to launch go at WP_SPEED. A boat that holds or circles is not navigating by waypoints, which is
where a change of speed is kept.
"""

import math
from itertools import takewhile

from limphome.controllers.guidance import Action
from limphome.scenarios.missions.items import Command, Mission, MissionItem
from limphome.scenarios.missions.meaning import MissionInterpreter, stored_turns, whole
from limphome.scenarios.steps import SpeedChange, Step, Wait, Waypoint

LEAST_SPEED_MPS = 0.05  # it ignores any less
LEAST_RADIUS_M = 0.1
LONGEST_HOLD_S = 32_767  # a longer one overflows, and is no hold


class RoverInterpreter(MissionInterpreter):
    firmware = "ArduRover"

    def __init__(self, mission: Mission, top_mps: float) -> None:
        super().__init__(mission)
        self._top_mps = top_mps

    def navigation(self, item: MissionItem) -> Step:
        number, (first, second, third, _) = item.number, item.parameters
        match item.command:
            case Command.WAYPOINT | Command.LOITER_TIME:
                if first >= LONGEST_HOLD_S + 1:
                    raise ValueError(f"holds for {first:g} s, and ArduRover counts to {LONGEST_HOLD_S:,}.")
                if item.command == Command.WAYPOINT and second > 0:
                    self.note("ArduRover ignores a waypoint's own acceptance radius")
                hold_s = whole(first, LONGEST_HOLD_S)
                stops = hold_s or item.command == Command.LOITER_TIME
                return Waypoint(number, self.place_of(item), None, Action.HOLD if stops else Action.PASS, stay_s=hold_s)
            case Command.LOITER_UNLIM:
                return Waypoint(number, self.place_of(item), None, Action.HOLD, stay_s=math.inf)
            case Command.LOITER_TURNS:
                turns, radius_m = stored_turns(item)
                circle = Waypoint(number, self.place_of(item), None, Action.CIRCLE, turns=turns, resets_speed=True)
                return circle._replace(radius_m=max(radius_m, LEAST_RADIUS_M), is_anticlockwise=third < 0)
            case Command.RETURN_TO_LAUNCH:
                return Waypoint(number, (0.0, 0.0), None, Action.HOLD, resets_speed=True)
            case Command.DELAY if first > 0:
                return Waypoint(number, None, None, Action.HOLD, stay_s=first)
            case Command.DELAY:
                raise ValueError("waits for a time of day, and a run has none. Give it a number of seconds.")
            case Command.SET_YAW_SPEED:
                raise ValueError("steers a heading and not for a place, which limphome cannot do. Use a waypoint.")
        return self.skip(item)

    def speed_change(self, item: MissionItem) -> Step:
        if (speed_mps := item.parameters[1]) < LEAST_SPEED_MPS:
            return None
        if speed_mps > self._top_mps:
            self.note(f"{speed_mps:g} m/s is above the boat's top speed, so it goes at that, {self._top_mps:.2f} m/s")
        return SpeedChange(min(speed_mps, self._top_mps), needs_way_on=True)

    def why_a_speed_is_lost(self, steps: list[Step], index: int) -> str:
        if index and isinstance(steps[index - 1], Wait):
            return super().why_a_speed_is_lost(steps, index)
        return (
            "ArduRover ignores a boat's change of speed that comes first in the mission, or first after a hold or a "
            "circle. Repeat the item to make it act"
        )

    def leading_speed_mps(self) -> float | None:
        """That of a change before the first waypoint."""
        leading = takewhile(lambda item: not item.navigates, self.mission.items)
        speeds_mps = (item.parameters[1] for item in leading if item.command == Command.DO_CHANGE_SPEED)
        return next((min(each, self._top_mps) for each in speeds_mps if each >= LEAST_SPEED_MPS), None)
