"""Our supervisor, ANN-PID and allocator beside ArduPilot: they shadow it until an alarm, and then step in."""

import math
from abc import ABC, abstractmethod

import numpy as np

from limphome.compiled import kernel
from limphome.controllers.boat_supervisor import GENTLE_SPEED
from limphome.controllers.flight_autopilot import square_wave, take_over
from limphome.controllers.guidance import legs_of
from limphome.dynamics.boat_file import Boat
from limphome.dynamics.bus import Mayday
from limphome.health import Condition
from limphome.hil.ardupilot.telemetry import Telemetry
from limphome.hil.ardupilot.tuning import boat_navigation
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.remedies import SENSOR_REMEDIES
from limphome.maths import GRAVITY_MPS2, clip, wrap
from limphome.scenarios.loop import Loop
from limphome.scenarios.ticking import ALLOCATE, GUIDE, HOLD
from limphome.vectors import quaternion_of

HEADING_LEAD_RAD = 0.2  # the furthest that the heading asked of a boat may run ahead of its bow


class Aid(ABC):
    """Call `steer` each tick, and `respond` after the detectors have listened."""

    def __init__(self, loop: Loop, world: World, telemetry: Telemetry) -> None:
        self._loop, self._world, self._telemetry, self._station = loop, world, telemetry, world.station
        self._vehicle, self._run = loop.scenario.vehicle, loop.runs[0]
        self._pilot, self._bus = self._run["pilot"], self._run["bus"]
        self._commands = self._bus["command"][: len(self._vehicle.actuators)]
        self._conditions = self._run["health"]["condition"]
        self._known, self._legs = self._conditions.copy(), loop.legs
        self._has_servos, self._is_alert, self._done = False, False, set[str]()
        self._no_tape = loop.tape.blank(1)

    @abstractmethod
    def steer(self, commands: list[float]) -> None:
        """Put ArduPilot's commands on the bus, or our own for its targets."""

    @abstractmethod
    def _needs_servos(self) -> bool: ...

    @abstractmethod
    def _take_servos(self) -> None: ...

    @abstractmethod
    def _advise(self) -> None:
        """Pass on what the supervisor has decided, over MAVLink."""

    def respond(self) -> None:
        if self._conditions.tobytes() != self._known.tobytes():
            self._is_alert = True
            self._take_in_news()
        elif self._is_alert:  # the supervisor has had time to plan
            self._advise()

    def _take_in_news(self) -> None:
        for part, slot in self._vehicle.slots.items():
            if self._conditions[slot] != self._known[slot]:
                self._station.say(f"{part} {Condition(self._conditions[slot]).name.lower()}")
            if self._conditions[slot] == Condition.FAILED and part in SENSOR_REMEDIES:
                self._set_once(*SENSOR_REMEDIES[part])
        self._known = self._conditions.copy()
        wants_servos = self._loop.scenario.ardupilot.reaches_servos and self._needs_servos()
        if wants_servos != self._has_servos:
            self._has_servos = wants_servos
            self._announce("taking over the servos" if wants_servos else "handing the servos back")
            if wants_servos:
                self._take_servos()

    def _stages(self, stages: int) -> None:
        tape = self._loop.tape
        self._loop.kind.advance(self._loop.runs, self._legs, tape.words, tape.taps, self._no_tape, stages)

    def _announce(self, text: str) -> None:
        self._station.say(text)
        self._world.events.append((round(float(self._bus["t_s"] + self._bus["dt_s"]), 6), f"limphome is {text}"))

    def _is_new(self, action: str) -> bool:
        """Announces an action the first time that it comes up."""
        if is_new := action not in self._done:
            self._done.add(action)
            self._announce(action)
        return is_new

    def _set_once(self, action: str, parameters: dict[str, float]) -> None:
        if self._is_new(action):
            self._station.set_parameters(parameters)


class FlightAid(Aid):
    """A faulty surface takes the servos. An engine's faults need only MAVLink."""

    def __init__(self, loop: Loop, world: World, telemetry: Telemetry) -> None:
        super().__init__(loop, world, telemetry)
        self._path, self._estimate, self._supervisor = (
            self._pilot[name] for name in ("path", "estimate", "supervisor")
        )
        self._engines = len(self._vehicle.propellers)
        self._steps_rad = [part.max_rate * loop.scenario.dt_s for part in self._vehicle.actuators[self._engines :]]
        self._excitation_rad = float(self._pilot["excitation_rad"]) * loop.scenario.ardupilot.reaches_servos
        self._trim_rad = math.radians(world.parameters.get("PTCH_TRIM_DEG", 0))  # left out of pitch on the link
        # ArduPilot navigates. All that our guidance knows of the route is the height that it asks for.
        self._legs, self._path["progress"]["last_leg"] = legs_of([[0, 0, 0], [1, 0, 0]]), 0
        self._height_target_m, self._path["is_taking_off"] = self._legs["altitude_m"], False

    def steer(self, commands: list[float]) -> None:
        told, path, engines = self._telemetry, self._path, self._engines
        if told.attitude_rad:
            roll_rad, pitch_rad, yaw_rad = told.attitude_rad
            self._estimate["attitude"] = quaternion_of(roll_rad, pitch_rad + self._trim_rad, yaw_rad)
            self._height_target_m[0] = self._estimate["altitude_m"] + told.height_error_m
        self._stages(GUIDE)
        is_landing = self._is_alert and self._bus["mayday"]
        if not is_landing:
            # ArduPilot's bank assumes no sideslip. With a surface stuck, the side force has to be banked against.
            slipping_rad = clip(path["side_force_mps2"] / GRAVITY_MPS2, -0.6, 0.6) if self._has_servos else 0.0
            path["roll_command_rad"] = told.roll_target_rad - slipping_rad
            path["pitch_command_rad"], path["pitch_trim_rad"] = told.pitch_target_rad + self._trim_rad, 0.0
        if not self._has_servos:
            if excitation_rad := self._excitation_rad:  # which lets a calibration tell the surfaces apart
                for index in range(len(commands) - engines):
                    commands[engines + index] += excitation_rad * square_wave(self._bus["t_s"], index)
            # No faster than the servos can follow, so that a detector can take the commands at their word.
            for slot, step_rad in enumerate(self._steps_rad, engines):
                last_rad = self._commands[slot]
                commands[slot] = clip(commands[slot], last_rad - step_rad, last_rad + step_rad)
            self._commands[:], path["throttle_trim"] = commands, 0.0
            return
        self._stages(HOLD | ALLOCATE)
        if self._supervisor["holds_pitch"]:  # or else our throttle holds the height, which ArduPilot's cannot
            self._commands[:engines] = np.minimum(commands[:engines], self._supervisor["throttle_limits"][:engines])
            path["throttle_trim"] = 0.0

    def _needs_servos(self) -> bool:
        return bool(self._conditions[self._engines : len(self._commands)].any())

    def _take_servos(self) -> None:
        _take_over(self._loop.runs)

    def _advise(self) -> None:
        supervisor, station = self._supervisor, self._station
        if self._bus["mayday"]:
            return self._land()
        if (limit := round(100 * supervisor["throttle_limits"][: self._engines].max())) < 100:
            self._set_once(f"limiting the throttle to {limit}%", {"THR_MAX": limit})
        speed_mps = float(self._path["airspeed_command_mps"])
        is_slowing = supervisor["is_slow"] and supervisor["holds_pitch"] and speed_mps < self._path["route_speed_mps"]
        if is_slowing and self._is_new(f"slowing to {speed_mps:.0f} m/s"):
            station.command("DO_CHANGE_SPEED", 0, speed_mps, -1)
        if not self._has_servos and supervisor["direct_roll_share"] < 0.75:
            self._set_once("mixing in the rudder", {"KFF_RDDRMIX": 1})
        return None

    def _land(self) -> None:
        """ArduPilot's own landings need an engine, so it flies the attitudes of our glide."""
        station, path = self._station, self._path
        has_site = self._bus["mayday"] == Mayday.NO_THRUST and path["landing"]["site_count"]
        if self._is_new("gliding to the landing site" if has_site else "landing ahead"):
            station.set_mode("GUIDED")
        attitude = quaternion_of(path["roll_command_rad"], path["pitch_command_rad"] - self._trim_rad, 0.0)
        roll_pitch_and_throttle = 0b00111100  # ArduPlane reads a cleared rate bit as that angle
        target = (0, *station.address, roll_pitch_and_throttle, attitude, 0, 0, 0, path["throttle"])
        station.send(station.mav.set_attitude_target_encode(*target))


class BoatAid(Aid):
    """ArduRover asks for a rate of turn, which adds up to the heading that the ANN-PID holds."""

    def __init__(self, loop: Loop, world: World, telemetry: Telemetry) -> None:
        super().__init__(loop, world, telemetry)
        self._heading_rad, count = float(self._pilot["yaw_command_rad"]), len(self._commands)
        self._is_replanning = False
        self._thrusts_n = self._pilot["allocator"]["each"]["setting"][:count]
        self._thrust_laws = self._pilot["supervisor"]["thrusters"][["ahead", "astern"]][:count].tolist()

    def steer(self, commands: list[float]) -> None:
        pilot, told = self._pilot, self._telemetry
        self._stages(GUIDE)
        yaw_rad = pilot["estimate"]["yaw_rad"]
        lead_rad = wrap(self._heading_rad + told.turn_target_radps * self._bus["dt_s"] - yaw_rad)
        pilot["yaw_command_rad"] = self._heading_rad = wrap(
            yaw_rad + clip(lead_rad, -HEADING_LEAD_RAD, HEADING_LEAD_RAD)
        )
        pilot["turn_command_radps"], pilot["speed_command_mps"] = told.turn_target_radps, told.speed_target_mps
        if self._has_servos:
            self._stages(HOLD | ALLOCATE)
        else:
            self._commands[:], self._bus["power_cut"] = commands, False
            self._thrusts_n[:] = [  # for the trace
                (ahead if each > 0 else astern) * each * abs(each)
                for each, (ahead, astern) in zip(commands, self._thrust_laws, strict=True)
            ]

    def _needs_servos(self) -> bool:
        return bool(self._conditions[: len(self._commands)].any())

    def _take_servos(self) -> None:
        self._heading_rad = self._pilot["estimate"]["yaw_rad"]
        self._pilot["heading_pid"]["integral"] = self._pilot["speed_integral_n"] = 0.0

    def _advise(self) -> None:
        authority, boat = round(self._pilot["supervisor"]["yaw_authority"], 1), self._vehicle
        if self._bus["mayday"]:
            if self._is_new("stopping the boat"):
                self._station.set_mode("HOLD")
        elif isinstance(boat, Boat) and 0 < authority < 1 and Condition.SUSPECT not in self._conditions:
            navigation = boat_navigation(boat, self._loop.scenario.route.speed_mps, authority)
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


@kernel
def _take_over(runs: np.ndarray) -> None:
    take_over(runs[0].pilot, runs[0].bus)


AIDS = {"aircraft": FlightAid, "boat": BoatAid}
