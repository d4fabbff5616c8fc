import pytest

import limphome
from limphome.simulation.calibration import manoeuvres


def alarms_after(**fault):
    overrides = {"faults": [{"at_s": 40, **fault}], "duration_s": 100, "detector": "orders"}
    (scores,) = limphome.run_batch([limphome.load_scenario("usv-healthy", overrides)])
    return scores, [(alarm["target"], alarm["condition"]) for alarm in scores["alarms"]]


@pytest.mark.parametrize("fault", [{"kind": "dead"}, {"kind": "runaway"}, {"kind": "stuck", "speed_rpm": -500}])
def test_a_shaft_that_ignores_its_command_is_named_within_a_second(fault):
    scores, alarms = alarms_after(target="port", **fault)
    assert [each for each in alarms if each[0] == "port"] == [("port", "suspect"), ("port", "stuck")]
    assert scores["isolated"]
    assert scores["detection_delay_s"] < 1


@pytest.mark.parametrize(
    "fault", [{"kind": "cut"}, {"kind": "freeze"}, {"kind": "bias"}, {"kind": "bias", "size": -600}]
)
def test_a_failed_tachometer_is_not_blamed_on_its_thruster(fault):
    scores, alarms = alarms_after(target="port_tachometer", **fault)
    assert alarms[-1] == ("port_tachometer", "failed")
    assert scores["isolated"]


@pytest.mark.parametrize("name", ["usv-healthy", "otter-propeller"])
def test_hard_healthy_manoeuvres_raise_no_alarm(name):
    runs = limphome.run_batch(manoeuvres(name, range(12), 100), "healthy")
    assert sum(run["false_alarms"] for run in runs) == 0


@pytest.mark.parametrize("fault", [{"kind": "reversed"}, {"kind": "offset", "speed_rpm": 350}], ids=str)
def test_a_shaft_that_follows_its_command_wrongly_is_named_so(fault):
    scores, alarms = alarms_after(target="port", **fault)
    assert alarms[-1] == ("port", fault["kind"])
    assert scores["isolated"]


def test_a_drifting_tachometer_is_told_from_an_offset_shaft():
    scores, alarms = alarms_after(target="port_tachometer", kind="drift")
    assert alarms[-1] == ("port_tachometer", "failed")
    assert scores["isolated"]


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("port", "dead"),
        ("port", "runaway"),
        ("port", "reversed"),
        ("port_tachometer", "cut"),
        ("port_tachometer", "bias"),
    ],
)
def test_a_part_that_recovers_is_taken_back_within_ten_seconds(target, kind):
    scores, _ = alarms_after(target=target, kind=kind, end_s=46)
    assert 46 < max(each["t_s"] for each in scores["withdrawals"] if each["target"] == target) < 56
    assert max(each["t_s"] for each in scores["alarms"]) < 47
