"""Your own controllers and detector. `pytest` in this folder tests them on the scenarios beside it."""

import numpy as np
from scipy.linalg import solve_continuous_are
from simple_pid import PID

import limphome


class HeadingPid:
    """Replaces only the boat's heading loop. Guidance, speed control and allocation stay limphome's."""

    def __init__(self, dt_s):
        self.dt_s = dt_s
        self.pid = PID(Kp=4.0, Ki=0.3, sample_time=None, output_limits=(-1, 1))
        self.damping = 4.0

    def step(self, signals, health):
        turn = self.pid(-signals.yaw_error_rad, dt=self.dt_s)
        return {"heading": turn - self.damping * signals.yaw_rate_radps}


class AttitudeLqr:
    """Commands every actuator of the aircraft: an LQR holds the roll and pitch that limphome's guidance asks for."""

    STATES = ("v_mps", "w_mps", "p_radps", "q_radps", "r_radps", "roll_rad", "pitch_rad")
    COSTS = (0.001, 0.0, 0.01, 0.01, 0.01, 1.0, 4.0)

    def __init__(self, vehicle, route):
        self.trim = limphome.trim(vehicle, route.speed_mps)
        model = limphome.linearize(self.trim)
        self.surfaces = [surface.name for surface in vehicle.surfaces]
        rows = [model.states.index(name) for name in self.STATES]
        a, b = model.a[np.ix_(rows, rows)], model.b[np.ix_(rows, [model.inputs.index(name) for name in self.surfaces])]
        effort = np.diag([20.0 if name == "rudder" else 2.0 for name in self.surfaces])
        self.gain = np.linalg.solve(effort, b.T @ solve_continuous_are(a, b, np.diag(self.COSTS), effort))

    def step(self, signals, health):
        flow = signals["estimated.beta_rad"], signals["estimated.alpha_rad"] - self.trim.alpha_rad
        rates = signals.roll_rate_radps, signals.pitch_rate_radps, signals.yaw_rate_radps
        errors = signals.roll_rad - signals.roll_command_rad, signals.pitch_rad - signals.pitch_command_rad
        moves = -self.gain @ [*np.multiply(flow, self.trim.airspeed_mps), *rates, *errors]
        commands = {name: self.trim.controls[name] + move for name, move in zip(self.surfaces, moves, strict=True)}
        return commands | {"engine": signals["engine.throttle_command"]}


class StalledShaft:
    """Says that the aircraft's engine is dead when its shaft is slow under a high throttle."""

    def __init__(self, dt_s):
        self.dt_s, self.slow_s = dt_s, 0.0

    def update(self, signals):
        is_slow = signals["engine.throttle_command"] > 0.7 and signals["engine.shaft_radps"] < 650
        self.slow_s = self.slow_s + self.dt_s if is_slow else 0.0
        return {"engine": ("stuck", 0.0)} if self.slow_s > 1 else None
