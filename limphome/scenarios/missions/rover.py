"""A mission's items as ArduRover steers them, after its mode_auto.cpp. It takes no notice of altitudes."""

import math

from limphome.controllers.guidance import Action
from limphome.scenarios.missions.items import Command, Mission, MissionItem
from limphome.scenarios.missions.meaning import MissionInterpreter, stored_turns, whole
from limphome.scenarios.steps import SpeedChange, Step, Waypoint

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
                circle = Waypoint(number, self.place_of(item), None, Action.CIRCLE, turns=turns)
                return circle._replace(radius_m=max(radius_m, LEAST_RADIUS_M), is_anticlockwise=third < 0)
            case Command.RETURN_TO_LAUNCH:
                return Waypoint(number, (0.0, 0.0), None, Action.HOLD)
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
        return SpeedChange(min(speed_mps, self._top_mps))
