import pytest

import limphome
from limphome.simulation.calibration import detector_for


@pytest.fixture(scope="module")
def twin_elevators(tmp_path_factory):
    """The UltraStick with its elevator cut into two halves that nothing tells apart."""
    path = limphome.new(tmp_path_factory.mktemp("twins") / "twins.toml", "ultrastick")
    text = path.read_text(encoding="utf-8").replace("pitch = -0.8488", "pitch = -0.4244")
    start = text.index('[[surfaces]]\nname = "elevator"')
    elevator = text[start : text.index("[[surfaces]]", start + 1)]
    path.write_text(text.replace(elevator, elevator + elevator.replace('"elevator"', '"twin"')), encoding="utf-8")
    fault = {"target": "twin", "kind": "offset", "angle_deg": -8, "at_s": 15}
    return limphome.load_scenario("plane-healthy", {"vehicle": path, "faults": [fault], "duration_s": 40})


def test_calibration_finds_the_parts_that_cannot_be_told_apart(twin_elevators):
    confusions = detector_for("residual", twin_elevators).settings["confusions"]
    assert {"part": "twin", "condition": "offset", "other": "elevator"} in confusions
    assert not [each for each in confusions if each["part"] == "engine" and each["condition"] == "stuck"]


def test_they_are_only_suspected_and_the_run_says_why(twin_elevators):
    result = limphome.run(twin_elevators, {"variants": ["aided"]})
    said = {(alarm["target"], alarm["condition"]) for alarm in result.scores["aided"]["alarms"]}
    assert said == {("elevator", "suspect"), ("twin", "suspect")}
    assert any("cannot tell whether elevator or twin" in each for each in result.caveats)


@pytest.mark.parametrize("vary", [{"vehicle.airframe.mass_kg": [1.8, 2, 2.1]}, {"model_error": [0, 0.1, 0.2]}])
def test_a_sweep_over_a_vehicles_values_needs_no_further_calibration(twin_elevators, vary):
    ((key, values),) = vary.items()
    found = [detector_for("residual", limphome.load_scenario(twin_elevators, {key: each})) for each in values]
    assert all(each is detector_for("residual", twin_elevators) for each in found)


@pytest.mark.parametrize(
    ("key", "values", "calibrations"),
    [
        ("vehicle.thrusters.1.y_m", [0.23, 0.24, 0.26, 0.27], 0),
        ("vehicle.thrusters.1.y_m", [0.28, 0.29, 0.31, 0.32], 1),
        ("vehicle.thrusters.2.direction_deg", [77, 83, 88, 94, 96, 104], 2),
        ("vehicle.autopilot.heading_gains", [[1, 0.1, 1], [2, 0.1, 1]], 0),
    ],
)
def test_a_sweep_over_a_layout_shares_its_calibrations(monkeypatch, tmp_path, key, values, calibrations):
    shipped, trained = detector_for("residual", limphome.load_scenario("usv-healthy")), []
    monkeypatch.setenv("LIMPHOME_CACHE", str(tmp_path))
    monkeypatch.setattr("limphome.simulation.calibration.train_on_scenario", lambda *_: trained.append(1) or shipped)
    for value in values:
        detector_for("residual", limphome.load_scenario("usv-healthy", {key: value}))
    assert len(trained) == calibrations
