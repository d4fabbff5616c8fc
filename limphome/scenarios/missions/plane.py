"""A mission's items as ArduPlane flies them with its default parameters, after its commands_logic.cpp."""

import math

from limphome.controllers.guidance import Action
from limphome.scenarios.missions.items import FRAMES, AltitudeFrame, Command, Mission, MissionItem
from limphome.scenarios.missions.meaning import HOME_HINT, MissionInterpreter, stored_turns, whole
from limphome.scenarios.steps import UNNUMBERED, Point, SpeedChange, Step, Waypoint, in_order_flown

AIRBORNE_M = 2.0  # a take-off may bounce below this
HIGHEST_M = 20_000.0
RETURN_ALTITUDE_M = 100.0  # RTL_ALTITUDE
AIRSPEED, GROUND_SPEED, USUAL_SPEED = 0, 1, -2  # in a DO_CHANGE_SPEED
ON_A_RUNWAY: dict[int, int] = {Command.VTOL_TAKEOFF: Command.TAKEOFF, Command.VTOL_LAND: Command.LAND}
_LOITERS = (Command.LOITER_UNLIM, Command.LOITER_TURNS, Command.LOITER_TIME, Command.LOITER_TO_ALT)


class PlaneInterpreter(MissionInterpreter):
    firmware = "ArduPlane"

    def __init__(self, mission: Mission, least_mps: float, top_mps: float) -> None:
        super().__init__(mission)
        self._least_mps, self._top_mps = least_mps, top_mps

    def navigation(self, item: MissionItem) -> Step:
        if item.command in ON_A_RUNWAY:
            plain = item._replace(command=ON_A_RUNWAY[item.command])
            self.note(f"{item.name} is flown as a {plain.name}, since the aircraft cannot hover")
            item = plain
        number, (first, second, third, _) = item.number, item.parameters
        if item.command in _LOITERS:
            return self._loiter(item)
        match item.command:
            case Command.WAYPOINT:
                place_m = self.place_of(item)
                altitude_m = self._height_m(item) if place_m or item.altitude_m else None
                acceptance_m, pass_by_m = whole(second, 255), whole(third, 255)
                # With a distance to pass by and no radius, it is passed only at its finish line.
                return Waypoint(number, place_m, altitude_m, Action.PASS, acceptance_m or min(pass_by_m, 1), pass_by_m)
            case Command.TAKEOFF:  # straight ahead, whatever place it names
                if (height_m := self._height_m(item)) <= 0:
                    raise ValueError(f"takes off to {height_m:g} m, which is not above the ground.")
                return Waypoint(number, None, height_m, Action.CLIMB, only_climbs=True)
            case Command.CONTINUE_AND_CHANGE_ALT:
                return Waypoint(number, None, self._height_m(item), Action.CLIMB, only_climbs=first == 1)
            case Command.LAND:
                return Waypoint(number, self.place_of(item), 0.0, Action.LAND)
            case Command.RETURN_TO_LAUNCH:
                return Waypoint(
                    number, (0.0, 0.0), RETURN_ALTITUDE_M, Action.CIRCLE, waits_for_altitude=True, is_last=True
                )
            case Command.DELAY | Command.GUIDED_ENABLE:
                return self.skip(item)
            case Command.SPLINE_WAYPOINT:
                raise ValueError("is for copters, and ArduPlane refuses it. Make it a WAYPOINT.")
            case Command.ALTITUDE_WAIT:
                raise ValueError("waits to be lifted by a balloon, which limphome cannot simulate.")
        raise ValueError("is a way of navigating that limphome's aircraft do not have.")

    def speed_change(self, item: MissionItem) -> Step:
        kind, speed_mps, throttle_percent, _ = item.parameters
        if kind == GROUND_SPEED:
            self.note("a ground speed is ArduPlane's least, and limphome's autopilot flies it as the least airspeed")
            return SpeedChange(min(max(speed_mps, 0.0), self._top_mps), is_floor=True)
        if kind == AIRSPEED and speed_mps == USUAL_SPEED:
            return SpeedChange(None)
        if kind == AIRSPEED and self._least_mps <= speed_mps <= self._top_mps:
            return SpeedChange(speed_mps)
        if kind == AIRSPEED and speed_mps > 0:
            limits = f"{self._least_mps:g} to {self._top_mps:g} m/s"
            self.note(f"{speed_mps:g} m/s is outside the aircraft's {limits}, so it is ignored, as ArduPlane would")
        elif throttle_percent > 0:
            self.note("a cruise throttle is not simulated")
        return None

    def start_m(self, steps: list[Step], speed_mps: float) -> Point:
        """At home: on the ground if it starts with a take-off, and otherwise as high as its first waypoint."""
        visits = in_order_flown(steps, (0.0, 0.0, RETURN_ALTITUDE_M), speed_mps).visits
        first = next(each.waypoint for each in visits if each.waypoint.number != UNNUMBERED)
        if first.only_climbs:
            return 0.0, 0.0, 0.0
        if first.altitude_m and first.altitude_m > AIRBORNE_M:
            return 0.0, 0.0, first.altitude_m
        index = next(index for index, item in enumerate(self.mission.items) if item.number == first.number)
        self.note(f"no take-off or height comes before it, so the flight starts at {RETURN_ALTITUDE_M:g} m", index)
        return 0.0, 0.0, RETURN_ALTITUDE_M

    def _loiter(self, item: MissionItem) -> Waypoint:
        """A timed one has no room for a radius. A relative altitude of zero means the present one."""
        first, second, third, fourth = item.parameters
        stay_s, turns, radius_m, sense = 0.0, 0.0, 0.0, third
        match item.command:
            case Command.LOITER_UNLIM:
                stay_s, radius_m = math.inf, int(abs(third))
            case Command.LOITER_TURNS:
                turns, radius_m = stored_turns(item)
            case Command.LOITER_TIME:
                stay_s = whole(first, 65_535)
                if abs(third) > 1:
                    self.note("ArduPlane ignores a timed loiter's radius, so it is flown at route.loiter_radius_m")
            case Command.LOITER_TO_ALT:
                radius_m, sense = int(abs(second)), second
        place_m = self.place_of(item)
        keeps_altitude = item.altitude_m == 0 and (not place_m or FRAMES[item.frame] != AltitudeFrame.SEA)
        return Waypoint(
            item.number,
            place_m,
            None if keeps_altitude else self._height_m(item),
            Action.CIRCLE,
            stay_s=stay_s,
            turns=turns,
            radius_m=radius_m if radius_m > 1 else None,
            is_anticlockwise=sense < 0,
            waits_for_altitude=item.command == Command.LOITER_TO_ALT,
            exits_on_tangent=fourth > 0,
        )

    def _height_m(self, item: MissionItem) -> float:
        """Above the ground, which is flat and as high as home."""
        self.place_of(item._replace(latitude_deg=0, longitude_deg=0))  # checks the frame and the number
        frame, mission, height_m = FRAMES[item.frame], self.mission, item.altitude_m
        if frame == AltitudeFrame.SEA:
            if mission.home_altitude_m is None:
                raise ValueError(f"has an altitude above the sea, and that of home is not known. {HOME_HINT}")
            height_m -= mission.home_altitude_m
        elif frame == AltitudeFrame.TERRAIN:
            if mission.home is None:
                raise ValueError(f"has an altitude above the terrain, and the mission has no home. {HOME_HINT}")
            self.note("the terrain is taken as flat, and as high as home")
        if abs(height_m) > HIGHEST_M:
            raise ValueError(f"is {height_m:.6g} m above home, and the limit is {HIGHEST_M:,.0f} m.")
        if height_m <= AIRBORNE_M:
            self.note(f"a height of {height_m:g} m is flown as written, and the ground is at 0 m")
        return round(height_m, 3)
