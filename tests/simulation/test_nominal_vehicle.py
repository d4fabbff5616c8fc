"""Overrides of the vehicle reach the plant. Controllers and detectors, ours and users', learn only of a new layout."""

from typing import ClassVar

import numpy as np
import pytest

import limphome
from limphome.simulation.batch import Batch
from limphome.simulation.feeds import ChannelBlock, Span
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.wiring import monitors_for

HIDDEN = {
    "usv-healthy": {"vehicle.hull.mass_kg": 330, "vehicle.thrusters.0.lag_s": 0.9, "vehicle.sensors.gps_noise_m": 0.9},
    "plane-healthy": {"vehicle.airframe.mass_kg": 2.2, "vehicle.surfaces.0.lag_s": 0.1},
}


class Spy:
    vehicles: ClassVar[list] = []

    def __init__(self, vehicle):
        self.vehicles.append(vehicle)

    def step(self, signals, health):
        return {}

    def update(self, signals):
        return None


def state_at_start(name, overrides):
    return Batch([Job(limphome.load_scenario(name, overrides), "aided")], RunOptions()).runs[0]


@pytest.mark.parametrize("name", HIDDEN)
def test_our_autopilot_starts_the_same_whatever_is_hidden_in_the_plant(name):
    filed, varied = state_at_start(name, {}), state_at_start(name, HIDDEN[name])
    assert filed["plant"] != varied["plant"]
    for field in set(filed["pilot"].dtype.names) - {"estimate"}:  # it starts aligned with the true attitude
        assert filed["pilot"][field].tobytes() == varied["pilot"][field].tobytes(), field


@pytest.mark.parametrize("name", HIDDEN)
def test_users_classes_get_the_vehicle_of_the_file(name):
    Spy.vehicles.clear()
    chosen = {"controller": Spy, "detector": Spy, "duration_s": 1, "variants": ["aided"]}
    filed = limphome.run(name, chosen | HIDDEN[name]).scenario.settings["vehicle"]
    assert Spy.vehicles == [limphome.load_vehicle(filed)] * 2


def test_the_shaft_watch_judges_the_same_samples_alike_whatever_the_true_lag():
    def scores(overrides):
        scenario = limphome.load_scenario("usv-healthy", {"detector": "orders"} | overrides)
        watch = next(each for each in monitors_for([Job(scenario, "aided")]) if each.name == "shaft watch")
        rows = {name: row for row, name in enumerate(watch.channels)}
        unanswered = np.float32([[[100.0 * ("command" in name)] * 40 for name in rows]])
        return watch.update(Span(0, 2, [ChannelBlock(unanswered, rows, 20)])).scores

    assert scores({}).max() > 1
    np.testing.assert_array_equal(scores({}), scores({"vehicle.thrusters.0.lag_s": 3}))


def test_a_moved_thruster_is_known_to_ours_and_to_theirs():
    moved = {"vehicle.thrusters.0.y_m": -0.3}
    assert state_at_start("usv-healthy", moved)["pilot"] != state_at_start("usv-healthy", {})["pilot"]
    Spy.vehicles.clear()
    limphome.run("usv-healthy", moved | {"controller": Spy, "detector": "none", "duration_s": 1, "variants": ["aided"]})
    assert Spy.vehicles[0].thrusters[0].y_m == -0.3
