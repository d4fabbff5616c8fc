"""Fits to our own simulator's traces, whose true values are in the vehicle files."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

import limphome
from limphome import Channel, FaultLabel, InputError, ReadOptions
from limphome.cli import app
from limphome.scenarios.fitted_error import drawn_vehicle
from limphome.studies.fitting.parameters import Priors

ZIGZAG_M = [[0, 0], [30, 0], [40, 25], [10, 30], [20, 60], [60, 40], [50, 10], [90, 0], [70, -30], [130, -30]]
CALM = {"variants": ["healthy"], "detector": "none", "faults": [], "require": {}}
ROUGH_OTTER = {"hull.surge_damping_nspm": 40.0, "hull.yaw_drag_nms2": 200.0, "thrusters.0.thrust_coefficient": 0.4}


def trace(folder, scenario, overrides):
    limphome.run(scenario, CALM | overrides).save(folder)
    return replace(limphome.read(folder / "trace.parquet"), variant="")


def edited(log, **changes):
    """Each change takes the log's channels, and gives one channel's values."""
    made = {name.replace("__", "."): change(log.channels) for name, change in changes.items()}
    return replace(log, channels=log.channels | {name: replace(log.channels[name], values=made[name]) for name in made})


@pytest.fixture(scope="module")
def otter_logs(tmp_path_factory):
    return [
        trace(
            tmp_path_factory.mktemp("otter"),
            "otter-propeller",
            {"route.waypoints_m": ZIGZAG_M, "route.speed_mps": speed_mps, "duration_s": 100, "seed": seed}
            | {"weather": {"current_mps": 0.2, "current_towards_deg": 90 * seed}},
        )
        for seed, speed_mps in enumerate((1.0, 2.0, 1.5))
    ]


@pytest.fixture(scope="module")
def otter_fit(otter_logs, tmp_path_factory):
    out = tmp_path_factory.mktemp("fitted") / "otter.toml"
    return limphome.fit(limphome.load_vehicle("otter", ROUGH_OTTER), otter_logs, out=out), out


def test_a_boats_top_speed_and_each_logs_current_are_found(otter_fit, otter_logs):
    fit, _ = otter_fit
    assert fit.vehicle.top_speed_mps == pytest.approx(3.086, rel=0.05)  # Fossen's 6 knots, far past the logs' speeds
    found = fit.conditions[otter_logs[1].source]
    assert (found["current_north_mps"], found["current_east_mps"]) == pytest.approx((0, 0.2), abs=0.05)
    assert fit.sensor_noise["sensors.compass_noise_deg"] == pytest.approx(0.7, rel=0.15)
    assert fit.vehicle.fit.swapped == fit.vehicle.fit.reversed == []


def test_the_intervals_hold_the_true_values(otter_fit):
    true = Priors(limphome.load_vehicle("otter"))
    held = [each.low <= true.rough(key) <= each.high for key, each in otter_fit[0].values.items() if each.shown != "no"]
    assert len(held) > 20 and np.mean(held) >= 0.85


def test_a_compass_that_errs_with_the_heading_is_followed(otter_logs):
    log = edited(otter_logs[1], yaw_rad=lambda own: own["yaw_rad"].values + 0.1 * np.sin(own["yaw_rad"].values))
    found = limphome.validate("otter", log).conditions[log.source]
    assert (found["yaw_rad.deviation_cos"], found["yaw_rad.deviation_sin"]) == pytest.approx((0, 0.1), abs=0.02)


def test_what_the_logs_cannot_show_keeps_its_value_and_says_what_would(otter_fit):
    fit, out = otter_fit
    windage = fit.values["hull.side_windage_m2"]
    assert (windage.value, windage.shown) == (0.6, "no")
    line = next(each for each in out.read_text(encoding="utf-8").splitlines() if each.startswith("side_windage_m2"))
    assert "NOT SHOWN" in line and "measured wind" in line


def test_the_file_is_the_fitted_vehicle_and_its_reports_say_how_it_was_validated(otter_fit, tmp_path):
    fit, out = otter_fit
    assert limphome.load_vehicle(out).model_dump() == fit.vehicle.model_dump()
    brief = CALM | {"duration_s": 1}
    assert "not been validated" in limphome.load_vehicle("otter").how_validated
    limphome.run("otter-propeller", brief | {"vehicle": out}, out=tmp_path)
    assert "1 of 3 logs held out" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "changed since" not in fit.vehicle.how_validated
    assert "changed since" in limphome.load_vehicle(out, {"hull.mass_kg": 90}).how_validated


def test_runs_draw_their_vehicles_from_the_intervals(otter_fit):
    fit, out = otter_fit
    drawn = [drawn_vehicle(fit.vehicle, seed) for seed in range(200)]
    thrust = fit.values["thrusters.0.thrust_coefficient"]
    assert np.quantile([each.thrusters[0].thrust_coefficient for each in drawn], [0.025, 0.975]) == pytest.approx(
        [thrust.low, thrust.high], rel=0.1
    )
    runs = [CALM | {"vehicle": out, "duration_s": 20, "model_error": error} for error in ("fitted", "fitted", 0)]
    first, again, exact = limphome.run_batch(
        [limphome.load_scenario("otter-propeller", each) for each in runs], "healthy"
    )
    assert first == again != exact
    with pytest.raises(InputError, match="which limphome fit writes"):
        limphome.load_scenario("otter-propeller", {"model_error": "fitted"})


def test_validate_tells_the_true_vehicle_from_a_wrong_one(otter_logs, tmp_path, capsys):
    app(
        ["validate", "otter", otter_logs[0].source, "--horizon", "5", "--json", "--out", str(tmp_path)],
        standalone_mode=False,
    )
    true = json.loads(capsys.readouterr().out)
    wrong = limphome.validate(limphome.load_vehicle("otter", ROUGH_OTTER), otter_logs[0], horizon_s=5).summary()
    assert true["position_error_m"]["median"] < 0.3 < 1 < wrong["position_error_m"]["median"]
    assert true["channels"]["yaw_rate_radps"]["r2"] > 0.98
    assert "Validated on 1 log" in limphome.load_vehicle(tmp_path / "vehicle.toml").how_validated


def test_a_constant_velocity_guess_misses_a_circle_by_its_geometry():
    t_s, radius_m, turn_radps = np.arange(0, 60, 0.1), 10.0, 0.1
    place = radius_m * np.exp(1j * turn_radps * t_s)
    velocity = 1j * turn_radps * place
    values = {"north_m": place.real, "east_m": place.imag, "yaw_rad": np.angle(velocity)}
    values |= {"velocity_north_mps": velocity.real, "velocity_east_mps": velocity.imag}
    values |= {f"{side}.command": np.full(len(t_s), share) for side, share in (("port", 0.6), ("starboard", 0.5))}
    log = limphome.Recording({name: Channel(t_s, each) for name, each in values.items()})
    guess = limphome.validate("otter", log, horizon_s=10).summary()["constant_velocity_error_m"]
    assert guess["median"] == pytest.approx(radius_m * math.hypot(1 - math.sin(1), 1 - math.cos(1)), rel=0.02)


def test_swapped_thrusters_and_wrong_units_are_found_and_named(otter_logs):
    spoilt = [
        edited(
            each,
            port__command_radps=lambda log: log["starboard.command_radps"].values * 60 / math.tau,
            starboard__command_radps=lambda log: -log["port.command_radps"].values,
            yaw_rad=lambda log: np.degrees(log["yaw_rad"].values),
            yaw_rate_radps=lambda log: np.degrees(log["yaw_rate_radps"].values),
        )
        for each in otter_logs
    ]
    fit = limphome.fit(limphome.load_vehicle("otter", ROUGH_OTTER), spoilt[1:])
    assert fit.vehicle.fit.swapped == [["port.command_radps", "starboard.command_radps"]]
    assert fit.vehicle.fit.reversed == ["port.command_radps"]
    assert all(words in " ".join(fit.notes) for words in ("in rpm", "in degrees", "in deg/s", "swapped"))
    for log in (spoilt[0], otter_logs[0]):  # whether or not the user has put the logs right since
        assert limphome.validate(fit.vehicle, log, horizon_s=5).summary()["position_error_m"]["median"] < 0.5
    assert "swapped" in " ".join(limphome.validate("otter", spoilt[0]).notes)


def test_gaps_and_labelled_faults_are_left_out(otter_logs):
    log = otter_logs[0]
    channels = {
        name: Channel(each.t_s[kept], each.values[kept])
        for name, each in log.channels.items()
        for kept in [(each.t_s < 30) | (each.t_s > 40)]
    }
    holed = replace(log, channels=channels, faults=(FaultLabel("port", "dead", 80),))
    assert limphome.validate("otter", holed, horizon_s=5).duration_s == pytest.approx(69.5, abs=0.5)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda log: log.select(["north_m", "east_m", "yaw_rad"]), "no command for 'port'"),
        (lambda log: log.select(["*command_radps", "yaw_rad"]), "no north_m or velocity_north_mps"),
        (lambda log: log.trim(0, 5), "no 10 s on end"),
        (lambda log: log.trim(0, 22), "never turns"),
        (lambda log: edited(log, port__command_radps=lambda own: 1500 + own["port.command_radps"].values), "pulse"),
        (
            lambda log: edited(log, north_m=lambda own: own["north_m"].values * 7),
            "north_m changes [67].* times as fast",
        ),
    ],
)
def test_logs_that_cannot_show_a_model_are_refused(otter_logs, tmp_path, spoil, said):
    with pytest.raises(InputError, match=said):
        limphome.fit("otter", spoil(otter_logs[0]), out=tmp_path / "otter.toml")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    return trace(tmp_path_factory.mktemp("flight"), "plane-healthy", {"excitation_deg": 3})


@pytest.mark.parametrize(("factor", "said"), [(3.6, "far too high"), (0.0, "far too low")])
def test_a_pitot_that_cannot_be_right_is_left_out(flight, factor, said):
    log = edited(flight.trim(0, 30), airspeed_mps=lambda own: own["airspeed_mps"].values * factor)
    validation = limphome.validate("ultrastick", log)
    assert said in " ".join(validation.notes) and "airspeed_mps" not in validation.channels


def test_an_aircraft_is_fitted_in_turbulence_with_a_reversed_servo_and_no_pitot_or_tachometer(flight, tmp_path):
    kept = {name: each for name, each in flight.channels.items() if "speed" not in name and "shaft" not in name}
    log = edited(replace(flight, channels=kept), rudder__command_rad=lambda own: -own["rudder.command_rad"].values)
    published = {"aerodynamics.pitch_alpha": -0.723, "aerodynamics.pitch_q": -13.5664, "aerodynamics.yaw_beta": 0.0723}
    published |= {"surfaces.2.pitch": -0.8488, "surfaces.3.yaw": -0.1811}
    rough = {key: value * (1.5, 0.5)[index % 2] for index, (key, value) in enumerate(published.items())}
    fit = limphome.fit(limphome.load_vehicle("ultrastick", rough), log, out=tmp_path / "plane.toml")
    assert (fit.vehicle.fit.swapped, fit.vehicle.fit.reversed) == ([], ["rudder.command_rad"])
    assert {key: fit.values[key].value for key in published} == pytest.approx(published, rel=0.15)
    assert fit.validation.channels["yaw_rate_radps"]["r2"] > 0.9
    drawn = CALM | {"vehicle": tmp_path / "plane.toml", "model_error": "fitted", "duration_s": 20}
    assert not limphome.run_batch([limphome.load_scenario("plane-healthy", drawn)], "healthy")[0]["crashed"]


def test_the_blueboats_left_and_right_are_found_swapped(shared_data, request):
    examples = request.config.rootpath / "examples" / "fit"
    reading = ReadOptions(columns=examples / "blueboat-columns.toml")
    runs = sorted((shared_data / "boats" / "blueboat").iterdir())[5:10]
    found = limphome.fit(examples / "blueboat.toml", runs, reading=reading).vehicle.fit
    assert (found.swapped, found.reversed) == ([["port.command", "starboard.command"]], ["starboard.command"])
