from dataclasses import replace

import numpy as np
import pytest

import limphome
from limphome.recordings import Channel, Recording, describe, read, read_all
from limphome.recordings.logs.control import Control, control_of
from limphome.recordings.recording import Event
from limphome.recordings.symptoms import Symptom, first_cause, symptoms
from limphome.simulation.flight_logs import CARBON_Z, simulated_logs

T_S = np.arange(600) / 10
SITL_FAULT_S = {"BIN": 33.9, "tlog": 57.1}  # the telemetry begins at boot, and the DataFlash log at arming


def flight(**signals):
    return Recording({name: Channel(T_S, values + 0 * T_S) for name, values in signals.items()})


def test_an_attitude_error_counts_if_it_lasts_and_is_in_the_air():
    is_off = ((T_S >= 10) & (T_S < 11)) | ((T_S >= 30) & (T_S <= 40))
    rolled = flight(roll_rad=0.5 * is_off, roll_command_rad=0)
    assert [each[:2] for each in symptoms(rolled)] == [(30, 40)]
    assert symptoms(replace(rolled, flights_s=((0, 25),))) == symptoms(replace(rolled, flights_s=())) == []
    assert symptoms(flight(roll_rad=3.1, roll_command_rad=-3.1)) == []


def test_a_dive_that_trades_height_for_speed_is_no_loss_of_thrust():
    height_m = 200 - 2 * T_S
    dive = flight(throttle_command=1, altitude_m=height_m, airspeed_mps=np.sqrt(20**2 + 2 * 9.81 * (200 - height_m)))
    assert symptoms(dive) == []
    assert symptoms(flight(throttle_command=0.2, altitude_m=height_m, airspeed_mps=20)) == []
    assert len(symptoms(flight(throttle_command=1, altitude_m=height_m, airspeed_mps=20))) == 1


@pytest.mark.parametrize("ending", SITL_FAULT_S)
def test_ardupilots_injected_faults_show_within_a_second_or_so(shared_data, ending):
    healthy, engine, aileron = (
        symptoms(read(shared_data / f"logs/sitl/{name}.{ending}"))
        for name in ("healthy", "engine_cut", "stuck_aileron")
    )
    assert healthy == []
    assert "full throttle" in engine[0].text
    assert aileron[0].text.startswith(("aileron", "roll"))
    assert all(0 < each[0].start_s - SITL_FAULT_S[ending] < 1.1 for each in (engine, aileron))


def test_a_real_crash_shows_before_the_autopilot_says_so(shared_data):
    summary = describe(read(shared_data / "logs/ardupilot_loganalyzer/mechanical_fail.log"))
    crashed_s = next(each["t_s"] for each in summary["events"] if "crash check" in each["text"])
    assert 85 < summary["symptoms"][0]["start_s"] < crashed_s


def test_the_counts_on_alfa_are_those_in_the_manual(shared_data):
    early = surfaces = 0
    for each in read_all(shared_data / "alfa"):
        onset_s = min((fault.onset_s for fault in each.faults), default=np.inf)
        starts_s = np.array([symptom.start_s for symptom in symptoms(each)])
        early += any(starts_s < onset_s)
        surfaces += any(starts_s >= onset_s) and each.faults[0].target != "engine"
    assert (early, surfaces) == (2, 8)


def arrival(sink_mps, then_mps, ground_m=0.0):
    """It comes down from 20 s on, and goes on at a speed once it is as low as it gets."""
    height_m = np.maximum(ground_m + 60 - sink_mps * np.maximum(T_S - 20, 0), ground_m)
    speed_mps = np.where(height_m > ground_m, 18, then_mps)
    still = flight(
        altitude_m=height_m, airspeed_mps=speed_mps, roll_rad=1.0 * (height_m == ground_m), roll_command_rad=0
    )
    return replace(still, flights_s=((0, np.inf),))


@pytest.mark.parametrize("ground_m", [0, 40])
def test_a_flight_and_its_symptoms_end_at_the_impact(ground_m):
    summary = describe(arrival(10, 0, ground_m))
    assert summary["impacts_s"] == [pytest.approx(26, abs=0.15)]
    assert (summary["flights_s"], summary["ends_in_the_air"]) == ([[0, *summary["impacts_s"]]], False)
    assert summary["symptoms"] == []


def test_a_log_that_ends_in_a_dive_just_over_the_ground_ends_in_an_impact():
    assert describe(arrival(10, 0).trim(0, 25.6))["impacts_s"] == [pytest.approx(25.4, abs=0.3)]


def test_neither_a_landing_nor_a_dive_that_levels_off_is_an_impact():
    assert describe(arrival(2, 0))["impacts_s"] == describe(arrival(10, 18, ground_m=40))["impacts_s"] == []


def test_the_first_cause_begins_the_episode_that_ends_the_flight():
    launch, turn, thrust, pitch = (Symptom(*each, "") for each in ((2, 40), (88, 90), (100, 104), (103, 130)))
    assert first_cause([pitch, thrust, turn, launch], impact_s=131) == thrust
    named = Symptom(101, 130, "", names_a_part=True)
    assert first_cause([pitch, thrust, named]) == named
    assert first_cause([pitch], impact_s=100) is None


@pytest.mark.parametrize(("failure", "surface"), [("ailerons_reversed", "aileron"), ("elevator_reversed", "elevator")])
def test_a_reversed_surface_is_told_from_a_stuck_one(failure, surface):
    def shown(*failures):
        logs = simulated_logs(range(70, 78), failures, fleet=[CARBON_Z], logger="onboard")
        return [
            any(f"{surface} moves the aircraft the wrong way" in each.text for each in symptoms(log)) for log in logs
        ]

    assert np.mean(shown(failure)) >= 0.7
    assert not any(shown(None, "aileron_off_centre", "elevator_off_centre"))


def test_a_log_that_is_cut_keeps_the_mode_that_stood():
    events = Event(1, "Mode AUTO"), Event(2, "Mode MANUAL"), Event(3, "Armed"), Event(30, "Mode RTL")
    control = control_of(replace(flight(roll_rad=0), events=events).trim(10))
    assert np.interp([15, 35], control.t_s, control.values).tolist() == [Control.NONE, Control.AUTOMATIC]


def test_take_off_and_landing_are_not_the_autopilots_cruise():
    hop = replace(flight(altitude_m=40 - np.abs(T_S - 30) * 4 / 3), flights_s=((0, 60),))
    control = control_of(replace(hop, events=(Event(40, "Mission: 4 Land"), Event(40.1, "Mission: 5 SetServo"))))
    assert control.t_s[control.values > 0][[0, -1]] == pytest.approx([7.5, 40], abs=0.25)


def test_inspect_leads_with_what_failed_first(shared_data):
    summary = limphome.inspect(shared_data / "logs/sitl/engine_cut.BIN")
    assert "full throttle" in summary["first_cause"]["text"]
    assert [each["text"] for each in summary["diagnosis"]] == ["the engine has lost its thrust"]
    assert 0 < summary["first_cause"]["start_s"] - SITL_FAULT_S["BIN"] < 1.5
    summary = limphome.inspect(shared_data / "logs/sitl/stuck_aileron.BIN")
    assert "aileron" in summary["first_cause"]["text"]
    assert [each["text"] for each in summary["diagnosis"]] == [
        "the ailerons are off centre, as when one is stuck there"
    ]
