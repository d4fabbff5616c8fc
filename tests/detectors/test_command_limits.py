import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.detectors import load_detector
from limphome.detectors.command_limits import CommandLimits, SaturatedMonitor
from limphome.detectors.detector import FOR_LOGS, SHIPPED_BY_NAME

CONTROLLERS = """
class Astern:
    def step(self, s, health):
        return {"port": -250.0, "starboard": -250.0, "bow": 0.0}

class Chatter:
    def step(self, s, health):
        bang = lambda error: 3.0 if error > 0 else -3.0
        roll = bang(-s["roll_rad"] - 0.1 * s["roll_rate_radps"])
        return {
            "engine": 4.0,
            "left_aileron": roll,
            "right_aileron": -roll,
            "elevator": s["pitch_rad"] - 0.2 + 0.1 * s["pitch_rate_radps"],
            "rudder": 0.0,
        }
"""


class Echo:
    def update(self, samples):
        return samples


def saturated(commands, cut=0, lag_s=1e-3):
    monitor = SaturatedMonitor(Echo(), ["gyro", "rudder"], {"rudder": CommandLimits(-1, 2, 5, lag_s)}, 10, 1)
    samples = np.array([[commands, commands]], np.float32)
    return np.concatenate([monitor.update(each) for each in np.split(samples, [cut], axis=2)], axis=2)[0]


def test_a_command_is_held_to_its_travel_and_rate_and_a_sensor_is_not():
    asked = [9, 9, 9, 9, 9, -9, np.nan, -np.inf, 0]
    expected = np.array([asked, [0.5, 1, 1.5, 2, 2, 1.5, np.nan, -1, -0.5]])
    assert saturated(asked) == pytest.approx(expected, abs=3e-3, nan_ok=True)


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=20), st.integers(0, 9), st.floats(0.02, 1))
def test_in_any_chunks_a_plain_lag_follows_the_result_as_a_saturating_servo_follows_the_command(commands, cut, lag_s):
    commands = [0.3, *commands]
    limited, pace = saturated(commands, cut, lag_s)[1], 1 - np.exp(-0.1 / lag_s)
    assert np.array_equal(limited, saturated(commands, 0, lag_s)[1])
    servo = plain = commands[0]
    for asked, given_instead in zip(commands, limited, strict=True):
        servo += np.clip(pace * (np.clip(asked, -1, 2) - servo), -0.5, 0.5)
        plain += pace * (given_instead - plain)
        assert plain == pytest.approx(servo, abs=0.01)


@pytest.mark.parametrize("name", [each for each in SHIPPED_BY_NAME if not each.startswith(FOR_LOGS)])
def test_each_shipped_detector_has_its_vehicles_limits(name):
    detector, vehicle = load_detector(SHIPPED_BY_NAME[name]), limphome.load_vehicle(name.split(".")[0])
    assert detector.command_limits == detector.limited_to(vehicle.actuators).command_limits


@pytest.mark.parametrize(
    ("scenario", "controller", "detector"),
    [
        ("usv-healthy", "Astern", "orders"),
        ("usv-healthy", "Astern", "residual"),
        ("plane-healthy", "Chatter", "residual"),
    ],
)
def test_a_controller_that_asks_too_much_raises_no_alarm(tmp_path, scenario, controller, detector):
    (tmp_path / "greedy.py").write_text(CONTROLLERS)
    overrides = {"controller": f"{tmp_path / 'greedy.py'}:{controller}", "detector": detector, "duration_s": 20}
    (scores,) = limphome.run_batch([limphome.load_scenario(scenario, overrides)])
    assert (scores["time_s"], scores["alarms"]) == (20, [])
