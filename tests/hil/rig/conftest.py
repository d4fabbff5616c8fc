import time

import pytest
from rig_stand_ins import PATIENCE_S

from limphome.hil.rig.sources.reader import Reader

TIME_OUTS = (
    "monitoring.sensor.SILENCE_S",
    "monitoring.session.FIRST_SAMPLE_S",
    "rc_override.ANSWER_S",
    "sources.player.DRAIN_S",
    "sources.telemetry.STALE_S",
    "wall_clock.FIRST_SAMPLES_S",
)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine trips no time-out. A test of one sets it again."""
    for name in TIME_OUTS:
        monkeypatch.setattr(f"limphome.hil.rig.{name}", PATIENCE_S)


@pytest.fixture
def arrive_at(monkeypatch):
    """Makes samples seem to arrive at a rate, whenever they do."""

    def set_rate(rate_hz):
        read, start_s = Reader._read, time.perf_counter()

        def on_time(reader):
            arrival = read(reader)
            return arrival._replace(at_s=start_s + arrival.numbers[-1] / rate_hz) if len(arrival.values) else arrival

        monkeypatch.setattr(Reader, "_read", on_time)

    return set_rate
