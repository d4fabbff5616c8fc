"""ArduPlane's telemetry, and our servo override beside it."""

import math
from itertools import takewhile
from typing import Any

import numpy as np

from limphome.controllers.aircraft.autopilot import learn_trim, move_surface
from limphome.controllers.aircraft.probing import square_wave
from limphome.controllers.aircraft.supervisor import PICK_UP_S
from limphome.controllers.guidance import start_route, straight_leg
from limphome.core.compiled import kernel
from limphome.core.maths import GRAVITY_MPS2
from limphome.core.records import Records, fill
from limphome.core.vectors import quaternion_of
from limphome.dynamics.bus import Mayday
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.servo_override import Responses, ServoOverride
from limphome.hil.ardupilot.telemetry import Readers, Telemetry
from limphome.scenarios.missions import Command
from limphome.scenarios.missions.plane import USUAL_SPEED
from limphome.simulation.kernel import ALLOCATE, GUIDE, HOLD
from limphome.simulation.kinds.aircraft import FlightRun

MILLI_G, MILLIGAUSS = GRAVITY_MPS2 / 1000, 1e-7
TRIM_LAG_S = 3.0  # slow enough that ArduPilot's first response to a fault is not taken for the trim
INTEGRATOR_LIMITS = ("RLL_RATE_IMAX", "PTCH_RATE_IMAX", "YAW2SRV_IMAX")
OWN_PLANE_SINK_MPS = 3.0  # in a turning glide
ROLL_PITCH_AND_THROTTLE = 0b00111100  # SET_ATTITUDE_TARGET's mask: ArduPlane reads a cleared rate bit as that angle


class PlaneTelemetry(Telemetry):
    axes = 3
    attitude_rad: tuple[float, float, float] | None = None  # until it has been used
    roll_target_rad = pitch_target_rad = height_error_m = 0.0

    def subscribe(self, fast_hz: int) -> Readers:
        self._ground_hpa = self.request("SCALED_PRESSURE").press_abs
        self._pitot_ratio = self.station.read_parameters("ARSPD_RATIO").get("ARSPD_RATIO", math.nan)
        return {
            "RAW_IMU": (fast_hz, self._imu),
            "ATTITUDE": (10, self._attitude),  # in between, our estimate follows the gyro
            "LOCAL_POSITION_NED": (10, self._position),
            "SCALED_PRESSURE": (25, self._pressures),
            "NAV_CONTROLLER_OUTPUT": (25, self._targets),
        }

    def _imu(self, imu: Any) -> None:
        """The field is never fresh, since headings come from ArduPilot's attitude."""
        self.put("body_rate", imu.xgyro / 1000, imu.ygyro / 1000, imu.zgyro / 1000)
        self.put("specific_force", imu.xacc * MILLI_G, imu.yacc * MILLI_G, imu.zacc * MILLI_G)
        self.put("magnetic_field", imu.xmag * MILLIGAUSS, imu.ymag * MILLIGAUSS, imu.zmag * MILLIGAUSS, is_fresh=False)

    def _attitude(self, message: Any) -> None:
        self.attitude_rad = message.roll, message.pitch, message.yaw

    def _pressures(self, message: Any) -> None:
        """The pitot's own pressure, since the airspeed in VFR_HUD lags by a quarter of a second."""
        self.put("airspeed", math.sqrt(abs(100 * message.press_diff) * self._pitot_ratio))
        self.put("pressure_altitude", 44330.8 * (1 - (message.press_abs / self._ground_hpa) ** 0.190263))  # ISA

    def _targets(self, message: Any) -> None:
        self.roll_target_rad, self.pitch_target_rad = math.radians(message.nav_roll), math.radians(message.nav_pitch)
        self.height_error_m = message.alt_error


class PlaneOverride(ServoOverride):
    """A faulty surface takes the servos. An engine's faults need only MAVLink."""

    def __init__(self, plant: SitlPlant) -> None:
        super().__init__(plant)
        self._path, self._estimate, self._supervisor = map(self._pilot.__getitem__, ("path", "estimate", "supervisor"))
        self._engines, self._mayday, self._is_guided = len(self._vehicle.propellers), Mayday.NONE, False
        self._has_power, self._is_slow, self._slowed_after = True, False, 0
        self._is_own_model = plant.scenario.ardupilot.physics == "ardupilot"
        if self._is_own_model:
            self._pilot["performance"]["glide_sink_mps"] = OWN_PLANE_SINK_MPS
        self._pilot["excitation_rad"] *= plant.scenario.ardupilot.reaches_servos
        self._trim_rad = math.radians(plant.parameters.values.get("PTCH_TRIM_DEG", 0))  # left out of pitch on the link
        _follow(self.batch.runs.copy(), self._commands.copy(), 0.0, 0.0, False)  # compiles it
        # ArduPilot navigates. All that our guidance knows of the route is the height that it asks for.
        self._legs, self._path["is_taking_off"] = straight_leg(plant.scenario.route.speed_mps), False
        start_route(self._path["progress"], self._legs)

    def steer(self, asked: np.ndarray) -> None:
        telemetry, runs = self._telemetry, self.batch.runs
        if telemetry.attitude_rad:
            (roll_rad, pitch_rad, yaw_rad), telemetry.attitude_rad = telemetry.attitude_rad, None
            self._estimate["attitude"] = quaternion_of(roll_rad, pitch_rad + self._trim_rad, yaw_rad)
            height_m = self._estimate["altitude_m"] + telemetry.height_error_m
            fill(self._path["progress"], altitude_m=height_m, end_altitude_m=height_m)
        self._stages(GUIDE | HOLD | ALLOCATE if self._has_servos else GUIDE)
        _follow(runs, asked, telemetry.roll_target_rad, telemetry.pitch_target_rad + self._trim_rad, self._has_servos)

    def _needs_servos(self) -> bool:
        return bool(self._conditions[self._engines : len(self._commands)].any())

    def _advise(self) -> None:
        had_power, self._has_power = self._has_power, self._supervisor["spare_throttle"] >= 0
        if self._is_own_model and had_power and not self._has_power:  # it glides too badly to wait
            self._bus["mayday"], self._supervisor["spent_s"] = Mayday.NO_THRUST, PICK_UP_S
        if self._bus["mayday"] != self._mayday:
            self._change_course(Mayday(self._bus["mayday"]))
        if self._is_guided:
            self._send_attitude()
        elif self._station.mode == "AUTO":  # and not that of a failsafe, which would refuse a speed
            self._keep_speed()

    def _actuator_responses(self) -> Responses:
        supervisor, responses = self._supervisor, Responses()
        if (limit := round(100 * max(supervisor["throttle_limits"][: self._engines]))) < self._usual["THR_MAX"]:
            responses[f"limiting the throttle to {limit}%"] = {"THR_MAX": limit}
        if self._has_servos and supervisor["has_surface_fault"]:  # they would wind up against our commands
            responses["emptying ArduPilot's integrators"] = dict.fromkeys(INTEGRATOR_LIMITS, 0.0)
        if not self._has_servos and supervisor["direct_roll_share"] < 0.75:
            responses["mixing in the rudder"] = {"KFF_RDDRMIX": 1}
        return responses

    def _keep_speed(self) -> None:
        """A mission's own changes of speed replace ours, so ours is given again at each waypoint."""
        supervisor, reached = self._supervisor, self._station.latest.get("MISSION_ITEM_REACHED")
        done = self._plant.mission[: reached.seq + 1 if reached else 0]
        begun = [*done, *takewhile(lambda item: not item.navigates, self._plant.mission[len(done) :])]
        speeds_mps = [each.parameters[1] for each in begun if each.command == Command.DO_CHANGE_SPEED]
        own_mps = next((each for each in reversed(speeds_mps) if each > 0 or each == USUAL_SPEED), USUAL_SPEED)
        slow_mps = round(float(self._path["airspeed_command_mps"]), 1)
        slow_mps = max(slow_mps, self._usual["AIRSPEED_MIN"])  # or it would be refused
        is_slower = slow_mps < (own_mps if own_mps > 0 else self._usual["AIRSPEED_CRUISE"])
        is_slow = bool(supervisor["is_slow"] and supervisor["holds_pitch"] and is_slower)
        if is_slow != self._is_slow:
            self._announce(f"slowing to {slow_mps:.0f} m/s" if is_slow else "back at the route's speed")
        if is_slow != self._is_slow or (is_slow and len(done) != self._slowed_after):
            self._station.command("DO_CHANGE_SPEED", 0, slow_mps if is_slow else own_mps, -1)
        self._is_slow, self._slowed_after = is_slow, len(done)

    def _change_course(self, mayday: Mayday) -> None:
        """ArduPilot's own landings need an engine. So it flies our attitudes, in GUIDED."""
        if mayday == Mayday.NO_THRUST and self._path["landing"]["site_count"]:
            self._announce("gliding to the landing site")
        else:
            self._announce("landing ahead" if mayday else "taking up the route again")
        self._mayday = mayday
        if (is_guided := mayday == Mayday.NO_THRUST or bool(mayday and not self._has_servos)) != self._is_guided:
            self._is_guided = is_guided
            self._station.set_mode("GUIDED" if is_guided else "AUTO")
            self._is_slow = False  # a new mode forgets the speed

    def _send_attitude(self) -> None:
        station, path = self._station, self._path
        attitude = quaternion_of(path["roll_command_rad"], path["pitch_command_rad"] - self._trim_rad, 0.0)
        target = (0, *station.address, ROLL_PITCH_AND_THROTTLE, attitude, 0, 0, 0, path["throttle"])
        station.send(station.mav.set_attitude_target_encode(*target))


@kernel
def _follow(runs: Records[FlightRun], asked: np.ndarray, roll_rad: float, pitch_rad: float, has_servos: bool) -> None:
    """Take ArduPilot's targets as the lead, and pass on those of its commands that are not ours to give."""
    pilot, bus = runs[0].pilot, runs[0].bus
    supervisor, lead = pilot.supervisor, pilot.path.lead
    lead.is_on, lead.roll_rad, lead.pitch_rad = True, roll_rad, pitch_rad
    if not has_servos or (supervisor.holds_pitch and not bus.mayday):  # or else our throttle looks after the height
        pilot.path.throttle_trim = 0.0
        for slot in range(supervisor.engine_count):
            bus.command[slot] = min(asked[slot], supervisor.throttle_limits[slot]) if has_servos else asked[slot]
    if not has_servos:
        for index in range(pilot.allocator.count):
            excitation_rad = pilot.excitation_rad * square_wave(bus.t_s, index)  # for a calibration
            move_surface(pilot, bus, index, asked[supervisor.engine_count + index] + excitation_rad)
        learn_trim(pilot, bus, TRIM_LAG_S)
