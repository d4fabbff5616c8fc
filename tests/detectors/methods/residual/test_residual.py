import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome import load_scenario, run_batch
from limphome.detectors import samples_for
from limphome.simulation.calibration import detector_for, healthy_recordings, recording_of

OFF_NOMINAL = {"model_error": 0.2, "duration_s": 55}


def runs_with(fault, name="plane-healthy", seeds=range(3), **overrides):
    faults = [{"at_s": 30, **fault}] if fault else []
    settings = OFF_NOMINAL | {"detector": "residual", "faults": faults} | overrides
    return run_batch([load_scenario(name, settings | {"seed": seed}) for seed in seeds])


@pytest.mark.parametrize(
    "fault",
    [
        {"target": "engine", "kind": "dead"},
        {"target": "engine", "kind": "lost_effectiveness", "severity": 0.5},
        {"target": "left_aileron", "kind": "stuck", "angle_deg": 10},
        {"target": "right_aileron", "kind": "stuck", "angle_deg": -10},
        {"target": "elevator", "kind": "stuck"},
        {"target": "rudder", "kind": "stuck", "angle_deg": -3},
        {"target": "pitot", "kind": "blocked"},
        {"target": "gyro", "kind": "bias"},
        {"target": "accelerometer", "kind": "impulse"},
        {"target": "magnetometer", "kind": "freeze"},
        {"target": "barometer", "kind": "bias"},
        {"target": "gps", "kind": "cut"},
        {"target": "engine_tachometer", "kind": "bias"},
    ],
    ids=lambda fault: f"{fault['target']} {fault['kind']}",
)
def test_it_names_the_part_in_an_aircraft_that_differs_from_its_file(fault):
    runs = runs_with(fault)
    assert [(run["isolated"], run["false_alarms"]) for run in runs] == [(True, 0)] * 3
    assert np.median([run["detection_delay_s"] for run in runs]) < 3


def test_it_suspects_both_ailerons_until_a_probe_tells_them_apart():
    (run,) = runs_with({"target": "right_aileron", "kind": "stuck", "angle_deg": 10}, seeds=[1])
    said = [(alarm["target"], alarm["condition"]) for alarm in run["alarms"]]
    assert {("left_aileron", "suspect"), ("right_aileron", "suspect")} <= set(said[:-1])
    assert said[-1] == ("right_aileron", "stuck")


def test_it_names_two_ailerons_that_stick_at_once():
    faults = [{"target": f"{side}_aileron", "kind": "stuck", "at_s": 20, "angle_deg": 4} for side in ("left", "right")]
    runs = runs_with(None, seeds=range(8), faults=faults, duration_s=70)
    assert sum(run["isolated"] for run in runs) >= 6


def test_it_names_no_sound_part_in_the_spin_that_a_fault_brings():
    runs = runs_with({"target": "rudder", "kind": "hard_over"}, seeds=range(8))
    assert all(run["isolated"] and run["stall_margin_deg"] < 0 for run in runs)
    assert {each["target"] for run in runs for each in run["alarms"] if each["condition"] != "suspect"} == {"rudder"}


def test_thrust_that_fades_slowly_is_not_put_down_to_the_accelerometer():
    fault = {"target": "engine", "kind": "lost_effectiveness", "severity": 0.8, "ramp_s": 7}
    runs = runs_with(fault, "plane-healthy", range(8), vehicle="aerosonde", **{"route.speed_mps": 25})
    assert [(run["isolated"], run["false_alarms"]) for run in runs] == [(True, 0)] * 8


def test_it_leaves_a_runaway_thruster_to_the_shaft_watch():
    [run] = run_batch([load_scenario("usv-runaway")])
    assert run["isolation_delay_s"] < 5
    said = {each["condition"] for each in run["alarms"] if each["detector"] == "residual"}
    assert not said & {"stuck", "offset", "reversed"}


def test_an_hour_of_healthy_flight_raises_no_alarm():
    runs = runs_with(None, seeds=range(32), duration_s=120)
    assert [run["alarms"] for run in runs] == [[]] * 32


@pytest.fixture(scope="module")
def stuck_rudder():
    overrides = {"variants": ["aided"], "duration_s": 45, "faults.0.angle_deg": 4}
    result = limphome.run("plane-rudder-stuck", overrides)
    detector = detector_for("residual", result.scenario)
    return detector, samples_for(detector, recording_of(result.outcomes["aided"], "trace"))[1][None], result


def test_a_replay_in_any_chunks_repeats_the_loops_alarms_and_finds_the_angle(stuck_rudder):
    detector, samples, result = stuck_rudder
    whole, pieces = detector.start(), detector.start()
    at_once = whole.update(samples)
    parts = [pieces.update(chunk) for chunk in np.array_split(samples, 333, axis=2)]
    assert np.array_equal(np.concatenate([each.scores for each in parts], axis=2), at_once.scores, equal_nan=True)
    assert [alarm.t_s for alarm in at_once.alarms] == pytest.approx(
        [each["t_s"] for each in result.scores["aided"]["alarms"]]
    )
    assert math.degrees(whole.health["estimate"][0, detector.targets.index("rudder")]) == pytest.approx(4, abs=1)


@pytest.mark.parametrize(
    "fault", [{"target": "bow", "kind": "lost_effectiveness", "severity": 0.8}, {"target": "compass", "kind": "bias"}]
)
def test_on_a_boat_it_finds_faults_that_make_no_noise(fault):
    runs = runs_with(fault, "usv-healthy", model_error=0.0, duration_s=300)
    assert [(run["isolated"], run["completed"]) for run in runs] == [(True, True)] * 3


@pytest.mark.parametrize("delay", [0, 2])
def test_calibration_finds_how_late_the_sensors_are(delay):
    def late(name, channel):
        return channel if "command" in name else replace(channel, values=np.roll(channel.values, delay))

    prompt = load_scenario("plane-healthy", {"vehicle": str(Path(__file__).parents[3] / "stored/1/aircraft.toml")})
    flights = healthy_recordings(prompt, runs=12, duration_s=60, vibration=False)
    flights = [
        replace(each, channels={name: late(name, one) for name, one in each.channels.items()}) for each in flights
    ]
    assert limphome.train("residual", flights).settings["delays_samples"]["surface"] == delay


def test_it_is_calibrated_for_a_users_aircraft_that_has_little_power_to_spare(tmp_path):
    heavy = limphome.new(tmp_path / "heavy.toml", "ultrastick")
    text = heavy.read_text(encoding="utf-8").replace("mass_kg = 1.959", "mass_kg = 2.6")
    heavy.write_text(text.replace("cruise_speed_mps = 17", "cruise_speed_mps = 19"), encoding="utf-8")
    runs = runs_with({"target": "rudder", "kind": "stuck", "angle_deg": 3}, vehicle=heavy, model_error=0.0)
    assert [(run["isolated"], run["false_alarms"]) for run in runs] == [(True, 0)] * 3


def last_words(run):
    """What is believed of each part when the run ends."""
    words = run["alarms"] + [each | {"condition": "healthy"} for each in run["withdrawals"]]
    beliefs = {each["target"]: each["condition"] for each in sorted(words, key=lambda each: each["t_s"])}
    return {part: condition for part, condition in beliefs.items() if condition != "healthy"}


@pytest.mark.parametrize(
    ("fault", "condition"),
    [
        ({"target": "rudder", "kind": "reversed"}, "reversed"),
        ({"target": "elevator", "kind": "offset", "angle_deg": -5}, "offset"),
        ({"target": "engine", "kind": "offset", "throttle_percent": -25}, "offset"),
        ({"target": "pitot", "kind": "blocked", "severity": 0.3, "at_s": 10, "ramp_s": 2}, "failed"),
        ({"target": "pitot", "kind": "blocked", "severity": 0.5, "ramp_s": 15}, "failed"),
        ({"target": "gps", "kind": "bias"}, "failed"),
        ({"target": "accelerometer", "kind": "drift"}, "failed"),
    ],
    ids=str,
)
def test_a_lasting_fault_stays_named_with_its_condition(fault, condition):
    for run in runs_with(fault):
        assert (last_words(run), run["false_alarms"]) == ({fault["target"]: condition}, 0)


@pytest.mark.parametrize(
    "fault",
    [
        {"target": "engine", "kind": "dead"},
        {"target": "rudder", "kind": "stuck", "angle_deg": 6},
        {"target": "left_aileron", "kind": "stuck", "angle_deg": 12},
        {"target": "gps", "kind": "bias"},
        {"target": "gps", "kind": "cut"},
        {"target": "gyro", "kind": "bias"},
        {"target": "barometer", "kind": "impulse"},
    ],
    ids=lambda fault: f"{fault['target']} {fault['kind']}",
)
def test_a_part_that_recovers_is_nearly_always_taken_back_within_ten_seconds(fault):
    runs = runs_with(fault | {"end_s": 36}, seeds=range(10), duration_s=46)
    assert all(fault["target"] in [alarm["target"] for alarm in run["alarms"]] for run in runs)
    assert sum(fault["target"] not in last_words(run) for run in runs) >= 9


@pytest.mark.parametrize("first", [{"target": "gps", "kind": "bias"}, {"target": "gyro", "kind": "bias"}], ids=str)
def test_a_second_fault_is_named_while_the_first_lasts(first):
    faults = [first | {"at_s": 20}, {"target": "rudder", "kind": "stuck", "angle_deg": 6, "at_s": 35}]
    for run in runs_with(None, faults=faults, duration_s=45):
        assert last_words(run) == {first["target"]: "failed", "rudder": "stuck"}


@pytest.mark.parametrize(
    "overrides",
    [
        {"weather.turbulence": "severe", "weather.wind_mps": 10},
        {"excitation_deg": 6},
        {f"vehicle.surfaces.{index}.lag_s": 0.06 for index in range(4)} | {"vehicle.engines.0.lag_s": 0.09},
        {"name": "usv-healthy", "weather.wave_height_m": 1.0},
        {"name": "usv-healthy", "weather.current_mps": 0.7},
        {"name": "usv-healthy"} | {f"vehicle.thrusters.{index}.lag_s": 0.75 for index in range(3)},
    ],
    ids=["severe turbulence", "violent commands", "slow servos", "waves", "current", "slow shafts"],
)
def test_a_hard_world_is_no_fault(overrides):
    assert [run["alarms"] for run in runs_with(None, seeds=range(8), duration_s=90, **overrides)] == [[]] * 8


def test_the_pitot_of_a_log_may_be_missing(stuck_rudder):
    detector, samples, _ = stuck_rudder
    monitor, samples = detector.start(), samples.copy()
    samples[:, detector.channels.index("airspeed_mps")] = np.nan
    assert {"pitot", "rudder"} <= set(monitor.do_without(["airspeed_mps"]))
    assert monitor.update(samples).alarms == []
