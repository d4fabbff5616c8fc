"""Every plant, controller, monitor and clock together: each is called, heeded and closed."""

import shlex
import sys
from collections import Counter
from typing import ClassVar

import numpy as np
import pytest

import limphome
from limphome import InputError
from limphome.hil.ardupilot.binaries import find_binary
from limphome.hil.mavlink.link import mavutil
from limphome.simulation.contracts import LoopPart
from limphome.simulation.monitors import MonitorBank

RATE_HZ, SECONDS = 1000, 1.5
BOAT = {"duration_s": SECONDS, "variants": ["aided"], "require": {}, "detector": "none"}

SENSOR = """
import time
import numpy as np
from limphome.hil.rig import Source

class Damaged(Source):
    columns, rate_hz, samples = ["accel"], 1000, np.load(__file__.replace(".py", ".npy"))

    def read(self):
        time.sleep(0.01)
        if not len(self.samples):
            raise EOFError
        samples, self.samples = self.samples, []
        return samples[:, None]
"""
BLAMES_PORT = """
input()
print("limphome 1", "outputs port.condition", sep=chr(10))
while (line := input()) != "end":
    print("out", line.split()[1], 2)
"""


class WholeAutopilot:
    told: ClassVar[list] = []

    def step(self, signals, health):
        self.told.append(set(health))
        return {"port": 40.0, "starboard": 40.0, "bow": 0.0}


class OneLoop(WholeAutopilot):
    def step(self, signals, health):
        self.told.append(set(health))
        return {"speed": 100.0}


class Batched(WholeAutopilot):
    batched = True

    def step(self, signals, health):
        self.told.append({name for name, belief in health.items() if belief["condition"][0]})
        return {"port": 40.0, "starboard": 40.0, "bow": 0.0}


class BlamesPort:
    def update(self, signals):
        return {"port": "damaged"}


def vibration(seed, imbalance):
    angle = 2 * np.pi * 30 * np.arange(20 * RATE_HZ) / RATE_HZ
    return imbalance * np.cos(angle) + np.cos(3 * angle) + np.random.default_rng(seed).normal(0, 0.3, len(angle))


@pytest.fixture(scope="module")
def live_sensor(tmp_path_factory):
    """A damaged propeller whose samples all come before the first tick, however busy the machine is."""
    folder, t_s = tmp_path_factory.mktemp("sensor"), np.arange(20 * RATE_HZ) / RATE_HZ
    healthy = [limphome.Recording({"accel": limphome.Channel(t_s, vibration(seed, 0.3))}) for seed in range(4)]
    limphome.train("orders", healthy, out=folder / "accel.detector")
    np.save(folder / "sensor.npy", vibration(9, 3.0)[: 5 * RATE_HZ])
    (folder / "sensor.py").write_text(SENSOR)
    source = f"python:{folder / 'sensor.py'}:Damaged"
    return {"source": source, "detector": str(folder / "accel.detector"), "target": "port"}


@pytest.fixture
def calls(monkeypatch):
    """How often each part was made and closed."""
    counts = {"__init__": Counter(), "close": Counter()}
    for name, counter in counts.items():

        def counted(part, *arguments, method=getattr(LoopPart, name), counter=counter):  # noqa: B008
            counter[type(part)] += 1
            return method(part, *arguments)

        monkeypatch.setattr(LoopPart, name, counted)
    WholeAutopilot.told.clear()
    return counts


def under_ardupilot(physics):
    return pytest.param({"controller": "ardupilot", "ardupilot.physics": physics}, marks=pytest.mark.sitl, id=physics)


CONTROLLERS = [
    pytest.param({}, id="ours"),
    *(pytest.param({"controller": each}, id=each.__name__) for each in (WholeAutopilot, OneLoop, Batched)),
    *(pytest.param({"controller": each}, id=each) for each in ("class", "program", "fmi3", "serial")),
    *map(under_ardupilot, ("limphome", "ardupilot")),
]


def settings(controller, monitor, is_on_rig, live_sensor, request):
    if (form := controller.get("controller")) in ("class", "program", "fmi3", "serial"):
        named = request.getfixturevalue("heading_law")[form.replace("serial", "program")]
        plug_in = request.getfixturevalue("board")
        controller = {"controller": plug_in(*shlex.split(named.removeprefix("exec:"))) if form == "serial" else named}
    if controller.get("controller") == "ardupilot":
        try:
            find_binary("rover")
        except InputError as error:
            pytest.skip(str(error))
    detector = {"class": {"detector": BlamesPort}, "method": {"detector": "orders"}}.get(monitor, {})
    if monitor == "program":
        detector = {"detector": "exec:" + shlex.join([sys.executable, "-ISuc", BLAMES_PORT])}
    if monitor == "fmu":
        file = request.getfixturevalue("tmp_path") / "blames.fmu"
        detector = {"detector": request.getfixturevalue("make_fmu")(file, {"output": {"port.condition": 2}}, "")}
    rig = {"rig": {"sensors": [live_sensor] * (monitor == "live")}} if is_on_rig else {}
    return BOAT | controller | detector | rig


@pytest.mark.parametrize(
    ("monitor", "is_on_rig"),
    [*((each, rig) for each in ("none", "method", "class") for rig in (0, 1)), ("live", 1), ("program", 1), ("fmu", 0)],
)
@pytest.mark.parametrize("controller", CONTROLLERS)
def test_any_parts_go_together(controller, monitor, is_on_rig, live_sensor, calls, tmp_path, request):
    chosen = settings(controller, monitor, is_on_rig, live_sensor, request)
    if chosen.get("ardupilot.physics") == "ardupilot" and monitor not in ("none", "live"):
        with pytest.raises(InputError, match="own boat has no shaft sensors"):
            limphome.run("usv-healthy", chosen)
        return
    result = limphome.run("usv-healthy", chosen, out=tmp_path if monitor == "live" else None)
    scores, is_blamed = result.scores["aided"], monitor not in ("none", "method")
    assert scores["time_s"] == pytest.approx(SECONDS, abs=0.06) and not scores["error"]
    assert [each["target"] for each in scores["alarms"]] == ["port"] * is_blamed
    assert calls["close"] == calls["__init__"]
    if isinstance(chosen.get("controller"), type):
        assert len(WholeAutopilot.told) == len(result.trace)
        assert WholeAutopilot.told[-1] == ({"port"} if is_blamed else set())
    if chosen.get("controller") == "ardupilot":
        return
    if is_on_rig:  # the clock changes nothing but the pace
        other_clock = {"rig.replay": str(tmp_path)} if monitor == "live" else {"rig": None}
        assert limphome.run(limphome.load_scenario("usv-healthy", chosen), other_clock).trace.equals(result.trace)


@pytest.mark.parametrize("is_on_rig", [0, 1])
@pytest.mark.parametrize("controller", CONTROLLERS)
def test_every_part_is_closed_after_an_error(controller, is_on_rig, live_sensor, calls, monkeypatch, request):
    def slip(bank, span):
        if is_on_rig == any(type(each).__name__ == "WallClock" for each in parts):
            raise RuntimeError("a slip")

    parts, made = [], LoopPart.__init__
    monkeypatch.setattr(LoopPart, "__init__", lambda part, batch: (parts.append(part), made(part, batch))[1])
    monkeypatch.setattr(MonitorBank, "update", slip)
    with pytest.raises(RuntimeError, match="a slip"):
        chosen = settings(controller, "live" if is_on_rig else "none", is_on_rig, live_sensor, request)
        limphome.run("usv-healthy", chosen | {"timeout_s": 0})  # which keeps the loop in this process
    assert calls["close"] == calls["__init__"] and len(calls["close"]) >= 4


@pytest.mark.sitl
@pytest.mark.parametrize("physics", ["limphome", "ardupilot"])
def test_a_live_sensor_throttles_arduplane_back(physics, live_sensor, tmp_path):
    try:
        find_binary("plane")
    except InputError as error:
        pytest.skip(str(error))
    chosen = BOAT | {"controller": "ardupilot", "ardupilot.physics": physics, "duration_s": 3}
    chosen |= {"route.waypoints_m": [[0, 0, 30], [900, 0, 30]], "rig.sensors": [live_sensor | {"target": "engine"}]}
    live = limphome.run("plane-healthy", chosen, out=tmp_path / "live")
    replayed = limphome.run("plane-healthy", chosen | {"rig.replay": str(tmp_path / "live")})
    assert [each["target"] for each in live.scores["aided"]["alarms"]] == ["engine"]
    assert replayed.scores["aided"]["alarms"] == live.scores["aided"]["alarms"]
    log = mavutil().mavlink_connection(str(tmp_path / "live" / "aided.tlog"))
    echoes = iter(lambda: log.recv_match(type="PARAM_VALUE"), None)
    *_, limit = (each.param_value for each in echoes if each.param_id == "THR_MAX")  # first it is read, to be undone
    assert live.trace["engine.throttle_command"][-1] <= limit / 100 + 0.01 < 1
