"""The law of heading.c, as a Python class."""

from math import isnan


def clip(value):
    return min(max(value, -1.0), 1.0)


class Heading:
    def __init__(self, dt_s, kp=4.0, ki=0.3, kd=4.0):
        self.dt_s, self.kp, self.ki, self.kd, self.integral = dt_s, kp, ki, kd, 0.0

    def step(self, signals, health):
        error_rad, rate_radps = signals.yaw_error_rad, signals.yaw_rate_radps
        if isnan(error_rad) or isnan(rate_radps):  # a sensor is cut: leave this tick to limphome's own loop
            return {"controller.integral": self.integral}
        self.integral = clip(self.integral + self.ki * error_rad * self.dt_s)
        heading = clip(self.kp * error_rad + self.integral - self.kd * rate_radps)
        return {"heading": heading, "controller.integral": self.integral}
