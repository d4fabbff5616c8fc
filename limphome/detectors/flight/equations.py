"""The equations of healthy flight whose residuals the pre-trained networks read. Only their form is given.

Each predicts one signal as a weighted sum of means of others. The means are given by their edges, in steps of age:
(0, 2, 5) is the mean of the latest two steps, and the mean of the three before them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from limphome.core.maths import GRAVITY_MPS2

STEP_S = 0.1
LOOK_BACK = 8  # the steps before the present one that a signal may read
SLOWEST_FLIGHT_MPS, STANDING_MPS, LOWEST_FLIGHT_M = 5.0, 2.5, 3.0

Edges = tuple[int, ...]
Signals = dict[str, np.ndarray]  # each (runs, steps)

RATES = ("roll_rate_radps", "pitch_rate_radps", "yaw_rate_radps")
FORCES = ("specific_force_x_mps2", "specific_force_y_mps2", "specific_force_z_mps2")
FIELDS = ("magnetic_x_t", "magnetic_y_t", "magnetic_z_t")
POSITIONS = ("north_m", "east_m", "gps_altitude_m")
VELOCITIES = ("velocity_north_mps", "velocity_east_mps", "velocity_down_mps")
ATTITUDES = ("roll_rad", "pitch_rad", "roll_command_rad", "pitch_command_rad")
SENSOR_CHANNELS = {
    "gps": (*POSITIONS, *VELOCITIES),
    "gyro": RATES,
    "accelerometer": FORCES,
    "magnetometer": FIELDS,
    "barometer": ("altitude_m",),
    "pitot": ("airspeed_mps",),
}
ALFA_SPEED_ERROR = "mavros/nav_info/errors.aspd_error"  # in cm/s too slow
SURFACE, THROTTLE = ".command_rad", ".throttle_command"

_NOW, _LATEST, _PAST = (0, 1), (0, 1, 2), (1, 2, 3)


@dataclass(frozen=True)
class Equation:
    """The mean of the latest `span` steps of `response`, against the means of its `predictors`.

    Attributes:
        memory_s: over which its weights are learnt in flight.
        calmest: the least variance of its noise, as a share of the usual.
        roughness: what it leaves out in a manoeuvre, as a share of how far its prediction has just moved.
        lingering: how many steps it takes to learn as much as from one with fresh noise.
        clearest: the share of the flights that calibration learns the weights from. Where gusts move the surfaces,
            a fit would describe the autopilot as much as the aircraft.
        doubts: by predictor, the least standard deviation of its weight from one flight to the next.
    """

    response: str
    predictors: Mapping[str, Edges]
    span: int = 1
    memory_s: float = 90.0
    calmest: float = 0.5
    roughness: float = 0.15
    lingering: float = 2.0
    clearest: float = 1.0
    doubts: Mapping[str, float] = field(default_factory=dict)


class Form(NamedTuple):
    """A set of equations, and how their signals follow from the channels.

    Attributes:
        signals: among them `flying`, and for each part its `gain`: what its signals are at a command of 1.
            Where there is `standing`, the take-off that follows it is left out.
        drives: by part, the signals that its command enters.
        summed: signals that stand for their running sums.
    """

    name: str
    channels: tuple[str, ...]
    signals: Callable[[Signals], Signals]
    equations: Mapping[str, Equation]
    drives: Mapping[str, Sequence[str]]
    summed: tuple[str, ...] = ()

    @property
    def engines(self) -> list[bool]:
        """Which of the parts are."""
        return [part + THROTTLE in self.channels for part in self.drives]


def servo_form(present: Sequence[str]) -> Form:
    """With a command for each actuator. The accelerometer stands in for the flow angles, so most gusts cancel."""
    engines, surfaces = (
        [name.removesuffix(ending) for name in present if name.endswith(ending)] for ending in (THROTTLE, SURFACE)
    )

    def signals(values: Signals) -> Signals:
        (p, q, r), (fx, fy, fz) = ([values[name] for name in names] for names in (RATES, FORCES))
        speed = np.maximum(values["airspeed_mps"], SLOWEST_FLIGHT_MPS)
        pressure = speed * speed
        found = {"dp": _change(p), "dq": _change(q), "dr": _change(r), "fx": fx, "fy": fy, "fz": fz, "speed": speed}
        found |= {"Vp": speed * p, "Vq": speed * q, "Vr": speed * r, "pq": p * q, "pr": p * r, "q": q, "r": r}
        found |= {"pressure": pressure, "induced": fz * fz / pressure, "slip": fy * fy / pressure}
        found |= {"skid": fy**3 / pressure**2, "flying": np.abs(values["altitude_m"]) > LOWEST_FLIGHT_M}
        for part in surfaces:
            found |= {part: values[part + SURFACE] * pressure, f"{part} gain": pressure}
        for part in engines:
            throttle = values[part + THROTTLE]
            found |= {part: throttle, f"{part} squared": throttle**2, f"{part} gain": np.ones_like(speed)}
        return found

    common = dict.fromkeys(surfaces, _PAST) | dict.fromkeys(engines, (1, 3, 6)) | {"pressure": _NOW}
    clear: dict[str, Any] = {"clearest": 0.25, "lingering": 60.0}
    lateral = common | {"fy": _LATEST, "Vp": _PAST, "Vr": _PAST}
    thrusts = dict.fromkeys(engines, (1, 2, 4, 8)) | {f"{part} squared": (1, 2, 5) for part in engines}
    drags = dict.fromkeys(("pressure", "speed", "fz", "induced", "slip", "Vq", "one"), _NOW)
    equations = {
        "roll": Equation("dp", lateral, **clear),
        "pitch": Equation(
            "dq", common | {"fz": _LATEST, "Vq": _PAST} | dict.fromkeys(("pr", "r", "slip"), _NOW), **clear
        ),
        "yaw": Equation("dr", lateral | dict.fromkeys(("pq", "q", "skid"), _NOW), **clear),
        "thrust": Equation("fx", thrusts | drags, lingering=4.0),
    }
    drives = {part: (part, f"{part} squared") for part in engines + surfaces}
    commands = [part + THROTTLE for part in engines] + [part + SURFACE for part in surfaces]
    channels = (*RATES, *FORCES, "airspeed_mps", "altitude_m", *(commands if surfaces else [f"*{SURFACE}"]))
    return Form("servo", channels, signals, equations, drives)


def attitude_form(present: Sequence[str]) -> Form:
    """With only the attitude that an autopilot asked for. Its control laws are then part of each equation."""
    pairs = (ALFA_SPEED_ERROR,), ("airspeed_mps", "airspeed_command_mps")
    speeds = next((each for each in pairs if set(each) <= set(present)), ())

    def signals(values: Signals) -> Signals:
        (p, q, r), (fx, fy, fz) = ([values[name] for name in names] for names in (RATES, FORCES))
        sine, cosine = np.sin(values["roll_rad"]), np.cos(values["roll_rad"])
        roll = _carried_forward(values["roll_rad"], p + (q * sine + r * cosine) * np.tan(values["pitch_rad"]))
        pitch = _carried_forward(values["pitch_rad"], q * cosine - r * sine)
        too_slow = values[speeds[0]] / 100 if speeds == pairs[0] else np.zeros_like(p)
        too_slow = np.clip(values[speeds[1]] - values[speeds[0]] if speeds == pairs[1] else too_slow, -8, 8)
        roll_error = np.clip(values["roll_command_rad"] - roll, -0.8, 0.8)  # past this, autopilots limit the rate
        found = {"p": p, "q": q, "r": r, "fx": fx, "fy": fy, "fz": fz, "roll": roll, "pitch": pitch}
        found |= {"roll error": roll_error, "roll error by speed": roll_error * too_slow, "too slow": too_slow}
        found |= {"pitch error": np.clip(values["pitch_command_rad"] - pitch, -0.8, 0.8)}
        found |= {"climb": values["pitch_command_rad"], "turn": np.tan(np.clip(roll, -1.1, 1.1)) ** 2}
        ground_mps = np.hypot(*(values[name] for name in VELOCITIES[:2]))
        found |= {"flying": ground_mps > STANDING_MPS, "standing": ground_mps <= STANDING_MPS}
        return found | {f"{part} gain": np.ones_like(p) for part in drives}

    latest, recent, whole, earlier = (1, 2, 3, 5), (1, 2, 6, 16), (0, 2, 5, 10, 20, 32), (4, 6, 9, 15, 32)
    rolling = {"roll error": latest, "p": latest, "fy": recent, "r": recent, "roll error by speed": (1, 4)}
    throttling = dict.fromkeys(("climb", "too slow", "turn", "fz", "q"), whole) | {"one": _NOW}
    slipping = dict.fromkeys(("roll error", "roll"), whole) | {"one": _NOW}
    equations = {
        "roll": Equation("p", rolling | {"one": _NOW}, memory_s=300.0, calmest=0.1, roughness=0.2),
        "pitch": Equation("q", {"pitch error": latest, "q": latest, "turn": recent, "one": _NOW}),
        "sideslip": Equation("fy", slipping, lingering=10.0),
        "thrust": Equation("fx", throttling, roughness=0.4, lingering=20.0),
        "thrust step": Equation("fx", throttling | {"fx": earlier, "pitch": earlier}, roughness=0.4, lingering=20.0),
    }
    drives: dict[str, Sequence[str]] = {
        "engine": ("climb", "too slow"),
        "ailerons": ("roll error", "roll error by speed"),
    }
    drives |= {"elevator": ("pitch error",), "rudder": ()}
    return Form("attitude", (*RATES, *FORCES, *ATTITUDES, *VELOCITIES[:2], *speeds), signals, equations, drives)


def sensor_form(present: Sequence[str]) -> Form:
    """Kinematics, which hold for any aircraft whatever its actuators do.

    Autopilots' logs have one altitude. That is then taken as the barometer's, and checked against the sink rate.
    """
    has_two_heights = POSITIONS[2] in present

    def signals(values: Signals) -> Signals:
        rates, forces, fields, velocities = (
            np.stack([values[name] for name in names]) for names in (RATES, FORCES, FIELDS, VELOCITIES)
        )
        turning = np.cross(fields, rates, axis=0)  # the earth's field turns against the body
        north, east, down = (_change(each, 4) / (4 * STEP_S) for each in velocities)
        airspeed, ground = values["airspeed_mps"], _length(velocities)
        per_speed = 1 / np.maximum(airspeed + ground, SLOWEST_FLIGHT_MPS)
        found = {"airspeed excess": airspeed - ground, "calm": per_speed, "strength": _length(fields)}
        found |= {"north wind": 2 * velocities[0] * per_speed, "east wind": 2 * velocities[1] * per_speed}
        found |= {"a north": north, "a east": east, "a down": down, "felt": _length(forces)}
        found |= {"load": _length(np.stack([north, east, down - GRAVITY_MPS2])), "along": (forces * fields).sum(axis=0)}
        values = {POSITIONS[2]: values["altitude_m"]} | values
        found |= {"height gap": values["altitude_m"] - values[POSITIONS[2]]}
        found |= {
            "flying": np.fmax(ground, airspeed) > SLOWEST_FLIGHT_MPS,
            "standing": np.maximum(ground, airspeed) < STANDING_MPS,
        }
        for axis, velocity in enumerate(velocities * np.array([1, 1, -1])[:, None, None]):
            found |= {f"stray {axis}": _change(values[POSITIONS[axis]]) - STEP_S * velocity, f"v {axis}": velocity}
            found |= {f"dv {axis}": _change(velocity), f"B {axis}": fields[axis], f"rate {axis}": rates[axis]}
            found |= {f"dB {axis}": _change(fields[axis]), f"turning {axis}": turning[axis]}
        return found if has_two_heights else found | {"height gap": found["stray 2"], "stray 2": 0 * ground}

    axes, late = range(3), (0, 2, 4, 6, 8)
    winds = {"north wind": 4.0, "east wind": 4.0, "calm": 15.0}
    equations = {
        f"position {axis}": Equation(f"stray {axis}", {f"dv {axis}": (0, 2)}, 2, calmest=3.0) for axis in axes
    } | {
        f"turning {axis}": Equation(
            f"dB {axis}",
            {f"turning {axis}": (0, 1, 2, 3, 4)} | {f"rate {other}": (0, 3) for other in axes if other != axis},
            2,
            calmest=1.0,
            roughness=0.05,
        )
        for axis in axes
    }
    equations |= {
        "load": Equation("load", {"felt": late, "one": _NOW}, 2, calmest=1.0),
        "load along the field": Equation(
            "a down", {"along": late, "a north": (0, 2), "a east": (0, 2), "one": _NOW}, 2, calmest=1.0
        ),
        "field strength": Equation("strength", dict.fromkeys(("one", "B 0", "B 1"), _NOW), calmest=1.0),
        "height": Equation("height gap", {"one": _NOW, "v 2": (0, 2)}, 2, calmest=3.0),
        "wind triangle": Equation(
            "airspeed excess", dict.fromkeys(winds, _NOW), roughness=0.0, lingering=10.0, doubts=winds
        ),
    }
    channels = [name for names in SENSOR_CHANNELS.values() for name in names if has_two_heights or name != POSITIONS[2]]
    summed = [f"{each} {axis}" for each in ("stray", "dv") for axis in axes] + ["height gap"] * (not has_two_heights)
    return Form("sensors", tuple(channels), signals, equations, {}, tuple(summed))


FORMS = {"servo": servo_form, "attitude": attitude_form, "sensors": sensor_form}


def _earlier(values: np.ndarray, steps: int) -> np.ndarray:
    return np.concatenate([np.full_like(values[:, :steps], np.nan), values[:, :-steps]], axis=1)


def _change(values: np.ndarray, steps: int = 1) -> np.ndarray:
    return values - _earlier(values, steps)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt((vectors * vectors).sum(axis=0))


def _carried_forward(angle: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Telemetry repeats an attitude until the next one comes, so the turn since then is added."""
    turn = np.where(_change(angle) == 0, STEP_S * (rate + _earlier(rate, 1)) / 2, np.nan)
    total = np.zeros_like(angle)
    for _ in range(LOOK_BACK - 2):
        total = np.nan_to_num(turn + _earlier(total, 1))
    return angle + total
