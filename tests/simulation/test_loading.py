import pytest

import limphome
from limphome import InputError, load_scenario


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"duration": 10}, ["unknown key 'duration'", "Did you mean 'duration_s'"]),
        ({"weather.wind_mph": 10}, ["weather.wind_mph", "Did you mean 'wind_mps'"]),
        ({"faults.0.severty": 1}, ["faults.0.severty", "Did you mean 'severity'"]),
        ({"faults.0.kind": "propellor_damage"}, ["Did you mean 'propeller_damage'"]),
        ({"faults.0.target": "prot"}, ["faults.0", "Did you mean 'port'"]),
        ({"faults.0.target": "gps"}, ["'gps' cannot have a 'propeller_damage' fault", "freeze"]),
        ({"faults.0.kind": "hard_over"}, ["'port' cannot have a 'hard_over' fault"]),
        ({"faults.0.kind": "dead", "faults.0.severity": 0.5}, ["takes no 'severity'"]),
        ({"faults.0.kind": "stuck", "faults.0.speed_rpm": 9000}, ["beyond the limits", "-1200 to 1500"]),
        ({"faults.0.kind": "stuck", "faults.0.angle_deg": 5}, ["takes 'speed_rpm'"]),
        ({"faults.0.severity": 1.5}, ["faults.0.severity = 1.5", "less than or equal to 1"]),
        ({"faults.0.at_s": 400}, ["not within duration_s"]),
        ({"faults.0.end_s": 30}, ["must come after"]),
        ({"faults.3.at_s": 1}, ["from 0 to 1"]),
        ({"seed": "one"}, ["seed = 'one'", "integer"]),
        ({"duration_s": float("nan")}, ["duration_s", "finite"]),
        ({"duration_s": 1e9}, ["duration_s", "43200"]),
        ({"rate_hz": 30}, ["cannot run at 30 Hz"]),
        ({"route.speed_mps": 5}, ["top speed"]),
        ({"route.waypoints_m": [[0, 0], [0, 0]]}, ["same place"]),
        ({"route.waypoints_m": [[47.1, 8.5], [47.12, 8.53]]}, ["within arrival_radius_m", "latitudes"]),
        ({"route.waypoints_m": [[0, 0, 5], [9, 0, 5]]}, ["at most 2, and has 3"]),
        ({"faults": {"target": "port"}}, ["[[faults]]"]),
        ({"vehicle.thrusters.2": None}, ["cannot remove 'vehicle.thrusters.2'"]),
        ({"controller": "anpid"}, ["Did you mean 'ann-pid'"]),
        ({"vehicle": "usv3m"}, ["Did you mean 'usv-3m'"]),
        ({"require.cross_track_m": {"max": 1}}, ["no score 'cross_track_m'", "Did you mean"]),
        ({"require.time_s": 100}, ["{ max = 1.0 }"]),
        ({"require.time_s.maximum": 100}, ["Did you mean 'max'"]),
        ({"variants": ["healthy", "oracle"]}, ["judged on the aided variant"]),
        ({"format_version": 2}, ["Upgrade limphome"]),
    ],
)
def test_a_mistake_is_named_with_its_file_and_the_nearest_choice(overrides, words):
    with pytest.raises(InputError) as error:
        load_scenario("usv-port-propeller", overrides)
    for expected in ["usv-port-propeller.toml", *words]:
        assert expected in str(error.value)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"hull.mass_kg": -1}, "hull.mass_kg = -1"),
        ({"thrusters.1.max_rmp": 1}, "Did you mean 'max_rpm'"),
        ({"thrusters.1.name": "port"}, "two parts are named 'port'"),
        ({"thrusters.0.y_m": 0, "thrusters.1.y_m": 0}, "no thruster can turn it"),
        ({"thrusters.0.y_m": 0.395}, "negative to port"),
        ({"thrusters.0.max_rpm": 104}, "port 1.31 N"),
        ({"thrusters.0.diameter_m": 200}, "thrusters.0.diameter_m = 200 does not fit"),
        ({"thrusters.1.x_m": -90}, "thrusters.1.x_m = -90 does not fit"),
        ({"hull.mass_kg": 80_000}, "cannot float"),
        ({"hull.water_density_kgpm3": 1.026}, "water_density_kgpm3 = 1.026"),
        ({"kind": None}, "no 'kind'"),
        ({"kind": "bot"}, "Did you mean 'boat'"),
    ],
)
def test_a_mistake_in_a_vehicle_names_the_vehicles_file(overrides, words):
    with pytest.raises(InputError, match=r"otter\.toml") as error:
        limphome.load_vehicle("otter", overrides)
    assert words in str(error.value)


def test_overrides_add_replace_and_remove_without_touching_the_original():
    original = load_scenario("usv-port-propeller")
    extra = {"target": "gps", "kind": "cut", "at_s": 9}
    varied = load_scenario(
        original, {"faults.0.kind": "dead", "faults.1": extra, "require": None, "vehicle.hull.mass_kg": 300}
    )
    assert [fault.kind for fault in varied.faults] == ["dead", "cut"]
    assert (varied.require, varied.vehicle.hull.mass_kg) == ({}, 300)
    assert (len(original.faults), original.vehicle.hull.mass_kg) == (1, 250)


def test_a_file_saved_on_windows_finds_its_vehicle_beside_it(tmp_path):
    limphome.new(tmp_path / "boats" / "mine.toml", "otter")
    text = limphome.new(tmp_path / "trial.toml", "usv-healthy").read_text().replace('"usv-3m"', '"boats/mine.toml"')
    (tmp_path / "trial.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_scenario(tmp_path / "trial.toml").vehicle.identity == limphome.load_vehicle("otter").identity


def test_an_edited_vehicle_file_is_read_again(tmp_path):
    path = limphome.new(tmp_path / "mine.toml", "otter")
    assert limphome.load_vehicle(path).hull.mass_kg == 80
    path.write_text(path.read_text().replace("mass_kg = 80", "mass_kg = 90"))
    assert limphome.load_vehicle(path).hull.mass_kg == 90


@pytest.mark.parametrize(
    ("text", "encoding", "words"),
    [
        ('seed = 1\nvehicle = "C:\\Users\\me\\boat.toml"', "utf-8", r"line 2(?s:.*)boat\.toml(?s:.*)/ in place"),
        ("duration_s = 1,5", "utf-8", "duration_s = 1,5"),
        ('description = "5° off"', "cp1252", "Save it again"),
        ('vehicle = "otter"', "utf-16", "Save it again"),
    ],
)
def test_a_file_that_cannot_be_read_is_shown_with_the_cause(tmp_path, text, encoding, words):
    (tmp_path / "trial.toml").write_text(text, encoding=encoding)
    with pytest.raises(InputError, match=words):
        load_scenario(tmp_path / "trial.toml")


def test_a_varied_scenario_shares_its_route_until_that_is_changed():
    original = load_scenario("usv-healthy")
    assert load_scenario(original, {"seed": 2}).route is original.route
    assert load_scenario(original, {"route.waypoints_m.1.0": 7}).route.waypoints_m[1] == [7, 0]
    assert load_scenario(original, {"route.speed_mps": 0.5}).route.waypoints_m[1] == [80, 0]
