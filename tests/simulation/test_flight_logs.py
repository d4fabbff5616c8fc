import numpy as np
import pytest

from limphome.simulation.flight_logs import CARBON_Z, simulated_logs


def flights(*failures, **options):
    return list(simulated_logs(range(6), failures or [None], fleet=[CARBON_Z], healthy_s=40, **options))


def test_a_flight_is_the_same_alone_and_among_others():
    together, [alone] = flights(), simulated_logs([3], fleet=[CARBON_Z], healthy_s=40)
    [same] = [each for each in together if each.source == alone.source]
    assert all(np.array_equal(same.channels[name].values, each.values) for name, each in alone.channels.items())


def test_it_has_the_rates_and_quirks_of_alfa():
    logs = flights()
    assert {"airspeed_mps" in each.channels for each in logs} == {True, False}
    for each in logs:
        assert each.channel("roll_rate_radps").rate_hz == pytest.approx(10, rel=0.05)
        assert each.channel("roll_rad").rate_hz == pytest.approx(2.5, rel=0.05)
        assert each.channel("mavros/nav_info/airspeed.measured").values.any() == ("airspeed_mps" in each.channels)
        assert "throttle_command" not in each.channels


def test_the_stock_autopilot_follows_its_commands_with_the_usual_signs():
    for each in flights(logger="onboard"):
        names = "roll_command_rad", "roll_rad", "aileron_command", "roll_rate_radps"
        command, roll, aileron, rate = each.resample(names, 10)[1][:, 5:-5]
        assert np.median(np.abs(command - roll)) < 0.15
        assert np.corrcoef(aileron[:-2], rate[2:])[0, 1] > 0.3


def test_the_thrust_goes_at_the_labelled_onset():
    for each in flights("engine"):
        [fault] = each.faults
        assert (fault.target, fault.kind) == ("engine", "dead")
        assert np.median(each.trim(fault.onset_s + 1).channel("specific_force_x_mps2").values) < 0.2
