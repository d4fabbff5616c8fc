import pytest

from limphome import InputError, load_vehicle

OTTER, USV = load_vehicle("otter"), load_vehicle("usv-3m")


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        ("otter", {}),
        ("otter", {"hull.mass_kg": 120, "thrusters.0.lag_s": 0.5, "thrusters.1.thrust_coefficient": 0.2}),
        ("usv-3m", {"sensors.gps_noise_m": 2, "thrusters.2.vibration.resonance_hz": 50, "thrusters.0.max_rpm": 1400}),
        ("ultrastick", {"airframe.mass_kg": 2.4, "surfaces.2.pitch": -0.4, "surfaces.0.yaw": 0.01}),
        ("ultrastick", {"engines.0.lag_s": 0.2, "surfaces.3.travel_deg": 15, "aerodynamics.lift_alpha": 4}),
    ],
)
def test_hidden_values_leave_the_very_vehicle_of_the_file(name, hidden):
    filed = load_vehicle(name)
    assert load_vehicle(name, hidden).nominal_for(filed) is filed


@pytest.mark.parametrize(
    ("name", "layout", "hidden"),
    [
        ("otter", {"thrusters.0.y_m": -0.3}, {"thrusters.0.lag_s": 0.5, "hull.mass_kg": 100}),
        ("otter", {"thrusters.0.name": "left", "thrusters.1.blades": 4}, {"thrusters.0.max_rpm": 900}),
        ("otter", {"autopilot.heading_gains": [1, 0, 1]}, {"sensors.gps_noise_m": 1}),
        ("usv-3m", {"thrusters.2.direction_deg": -90, "thrusters.1.kill_switch": False}, {"thrusters.2.lag_s": 1}),
        ("usv-3m", {"thrusters.2": None}, {"thrusters.1.lag_s": 1}),
        ("ultrastick", {"engines.0.turns": "anticlockwise", "engines.0.z_m": 0.02}, {"engines.0.lag_s": 0.1}),
        ("ultrastick", {"surfaces.0.pitch": -0.2, "surfaces.3.yaw": 0.18}, {"surfaces.0.roll": 0.05}),
        ("ultrastick", {"surfaces.0": None}, {"surfaces.0.lag_s": 0.1}),
    ],
)
def test_a_change_of_layout_is_known_and_what_comes_with_it_is_not(name, layout, hidden):
    nominal = load_vehicle(name, layout | hidden).nominal_for(load_vehicle(name))
    assert nominal.model_dump() == load_vehicle(name, layout).model_dump()
    assert list(nominal.parts) == list(load_vehicle(name, layout).parts)


def test_an_added_part_comes_whole():
    bow = USV.thrusters[2].model_dump() | {"x_m": 0.8}
    nominal = load_vehicle("otter", {"thrusters.2": bow, "thrusters.0.lag_s": 1}).nominal_for(OTTER)
    assert [each.model_dump() for each in nominal.thrusters] == [*OTTER.model_dump()["thrusters"], bow]


def test_a_layout_that_only_fits_the_hidden_values_is_refused():
    with pytest.raises(InputError, match=r"nominal vehicle.*thrusters\.0\.x_m"):
        load_vehicle("otter", {"hull.length_m": 6, "thrusters.0.x_m": -2.8}).nominal_for(OTTER)
