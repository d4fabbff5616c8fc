import numpy as np
import pytest

from limphome.detectors import fit
from limphome.recordings import Channel, Recording

RATE_HZ = 1000


def _shake(seed, seconds=40.0, *, speed_hz=None, imbalance=0.3, rate_hz=RATE_HZ):
    """A three-bladed propeller from first principles: its vibration and its speed in rev/s."""
    random = np.random.default_rng(seed)
    t_s = np.arange(round(seconds * rate_hz)) / rate_hz
    if speed_hz is None:
        speed_hz = 8 + 22 * np.sin(t_s * random.uniform(0.15, 0.3) + random.uniform(0, 6))
    speed_hz = np.broadcast_to(speed_hz, t_s.shape)
    angle = 2 * np.pi * np.cumsum(speed_hz) / rate_hz
    tones = imbalance * np.cos(angle) + np.cos(3 * angle) + 0.2 * (np.sin(2 * angle) + np.sin(6 * angle))
    noise = random.normal(size=(2, len(t_s)))
    return (speed_hz / 25) ** 2 * (tones + 0.3 * noise[0]) + 0.02 * noise[1], speed_hz


def _recording(columns, rate_hz=RATE_HZ, units=None, **about):
    t_s = np.arange(len(next(iter(columns.values())))) / rate_hz
    return Recording({name: Channel(t_s, each, (units or {}).get(name, "")) for name, each in columns.items()}, **about)


def _boat(seed, seconds=40.0, *, port=None, starboard=None, **about):
    """Two thrusters, each of which picks up a fifth of the other. `port` and `starboard` go to `shake`."""
    left, left_hz = _shake([seed, 0], seconds, **port or {})
    right, right_hz = _shake([seed, 1], seconds, **starboard or {})
    columns = {
        "port.vibration_mps2": left + 0.2 * right,
        "port.shaft_radps": 2 * np.pi * left_hz,
        "starboard.vibration_mps2": right + 0.2 * left,
        "starboard.shaft_radps": 2 * np.pi * right_hz,
        "yaw_rad": np.zeros_like(left),
    }
    return _recording(columns, **about)


@pytest.fixture(scope="session")
def shake():
    return _shake


@pytest.fixture(scope="session")
def recording():
    return _recording


@pytest.fixture(scope="session")
def boat():
    return _boat


@pytest.fixture(scope="session")
def orders():
    return fit("orders", [_boat(seed) for seed in range(12)], vehicle="test boat")


@pytest.fixture(scope="session")
def lstm_ae():
    return fit("lstm-ae", [_boat(seed) for seed in range(10)], epochs=1)


@pytest.fixture(scope="session")
def no_tachometer():
    """`orders` for one accelerometer and no tachometer, trained at three steady speeds."""
    runs = [_shake(seed, 20, speed_hz=(20, 30, 40)[seed % 3] * (1 + seed / 500))[0] for seed in range(6)]
    return fit("orders", [_recording({"accel": each}, units={"accel": "m/s^2"}) for each in runs])
