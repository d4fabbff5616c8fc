from dataclasses import replace

import numpy as np
import pytest

from limphome.recordings import Channel, Recording, describe, read, read_all
from limphome.recordings.symptoms import symptoms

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
