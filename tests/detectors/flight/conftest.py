from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

from limphome import Channel, FaultLabel, Recording
from limphome.detectors import fit

ONSET_S = 40.0


def toy_flight(seed, stuck=None):
    """A minute at 10 Hz of a craft whose rates follow its commands, and whose other sensors follow its rates."""
    random = np.random.default_rng(seed)
    t_s = np.arange(600) / 10
    commands = lfilter([0.06], [1, -1.7, 0.75], random.normal(size=(3, len(t_s))))
    rates = commands.copy()
    if stuck:
        rates[("aileron", "elevator").index(stuck), t_s >= ONSET_S] = 4.0
    signals = dict(zip(("aileron_command", "elevator_command", "rudder_command"), commands, strict=True))
    signals |= dict(zip(("roll_rate_radps", "pitch_rate_radps", "yaw_rate_radps"), rates, strict=True))
    signals |= {"airspeed_mps": 17 - 2 * rates[1], "specific_force_y_mps2": rates[2] + rates[0], "pitch_rad": rates[1]}
    channels = {name: Channel(t_s, each + random.normal(0, 0.01, len(t_s))) for name, each in signals.items()}
    return Recording(channels, f"flight {seed}", (FaultLabel(stuck, "stuck", ONSET_S),) if stuck else ())


@pytest.fixture(scope="session")
def flight():
    return toy_flight


@pytest.fixture(scope="session")
def trained():
    """A method's detector, trained once."""

    @cache
    def train(method):
        flights = [toy_flight(seed, (None, "aileron", "elevator")[seed % 3]) for seed in range(12)]
        options = {} if method == "svdd" else {"epochs": {"mlstm": 8, "convlstm": 3}.get(method, 1)}
        channels = {"lstm-ae": ["*"], "lstm": ["*_rate_radps"]}.get(method)
        if method in ("mlstm", "convlstm"):
            channels = ["*_rate_radps", "airspeed_mps", "specific_force_y_mps2", "pitch_rad"]
        return fit(method, flights, channels=channels, **options)

    return train
