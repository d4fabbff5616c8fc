import math
import sys

import numpy as np
import pytest

import limphome
from limphome import InputError, load_scenario, run_batch

SHORT = {"route.waypoints_m": [[0, 0], [25, 0], [25, 15]], "detector": "none", "variants": ["aided"], "duration_s": 90}


class Differential:
    """A whole controller, for one boat or a batch of them."""

    def step(self, signals, health):
        turn = np.clip(200 * signals.yaw_error_rad - 200 * signals.yaw_rate_radps, -100, 100)
        return {"port": 80 + turn, "starboard": 80 - turn, "bow": 2 * turn}


class BatchedDifferential(Differential):
    batched = True


def scores_with(controller, name="usv-healthy", variant="aided", **overrides):
    return run_batch([load_scenario(name, SHORT | {"controller": controller} | overrides)], variant)[0]


def test_a_class_that_replaces_no_loop_changes_nothing():
    class Idle:
        def step(self, signals, health):
            return {}

    assert scores_with(Idle) == scores_with("ann-pid")


def test_the_plain_and_the_batched_form_give_the_same_runs():
    plain, batched = (
        run_batch([load_scenario("usv-healthy", SHORT | {"controller": each, "seed": seed}) for seed in range(3)])
        for each in (Differential, BatchedDifferential)
    )
    assert plain == batched
    assert all(run["completed"] for run in plain)


def test_a_controller_sees_sensors_and_beliefs_but_not_the_truth():
    seen = []

    class Spy:
        def step(self, signals, health):
            seen.append((signals, health))
            return {}

    scores_with(Spy, "usv-runaway", "oracle", **{"faults.0.at_s": 5})
    assert not [name for name in seen[0][0] if "true" in name]
    assert seen[0][1] == {}
    assert seen[-1][1] == {"bow": ("stuck", pytest.approx(50 * math.pi), 5)}


@pytest.mark.parametrize(
    ("divisor", "words"), [(0, ["ZeroDivisionError", "test_user_code.py"]), (math.nan, ["nan for 'heading'"])]
)
def test_an_exception_or_nan_fails_only_that_run_with_its_time(divisor, words):
    class Brittle:
        def __init__(self, route):
            self.breaks = route.speed_mps > 1

        def step(self, signals, health):
            return {"heading": 1 / divisor} if self.breaks and signals.t_s >= 7 else {}

    varied = [
        load_scenario("usv-healthy", SHORT | {"controller": Brittle, "route.speed_mps": speed}) for speed in (1, 1.1)
    ]
    sound, broken = run_batch(varied)
    assert (sound["completed"], sound["error"], broken["time_s"]) == (True, None, 7)
    assert all(word in broken["error"] for word in ["At 7 s", *words])
    assert not limphome.run(varied[1], {"require": None}).passed


@pytest.mark.parametrize(
    ("commands", "words"),
    [({"prot": 1}, "Did you mean 'port'"), ({"port": 1}, "every actuator"), ([1, 2, 3], "must return a dict")],
)
def test_commands_that_do_not_fit_the_vehicle_are_refused(commands, words):
    class Muddled:
        def step(self, signals, health):
            return commands

    with pytest.raises(InputError, match=words):
        scores_with(Muddled)


def test_a_users_detector_makes_the_boat_reallocate():
    class Loudness:
        channels, rate_hz = ("port.vibration_mps2",), 1000

        def update(self, signals):
            return {"port": "damaged"} if abs(signals["port.vibration_mps2"]) > 1.8 and signals.t_s > 8 else None

    scores = scores_with("ann-pid", "usv-port-propeller", detector=Loudness, **{"faults.0.at_s": 15})
    assert (scores["isolated"], scores["false_alarms"]) == (True, 0)
    assert scores["damaged_revolutions"] < 70  # most of them in probes


def test_two_projects_each_get_their_own_controllers_file(tmp_path):
    for name in "ab":
        limphome.new(tmp_path / name / "trial.toml", "usv-healthy")
        (tmp_path / name / "controllers.py").write_text(f"class Mine:\n    project = '{name}'\n    step = print\n")
    loaded = [load_scenario(tmp_path / name / "trial.toml", {"controller": "controllers:Mine"}) for name in "ab"]
    assert [each.user_class("controllers:Mine").project for each in loaded] == ["a", "b"]
    with pytest.raises(InputError, match="Did you mean 'Mine'"):
        load_scenario(tmp_path / "a" / "trial.toml", {"controller": "controllers:Mina"})


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (sys.exit, "raised SystemExit"),
        (lambda: None, "must return a dict"),
        (lambda: {"heading": np.zeros(3)}, "array([0., 0., 0.]) for 'heading', which takes a number"),
        (lambda: {"heading": "1"}, "'1' for 'heading', which takes a number"),
        (lambda: {"port": 0, "starboard": 0, "bow": 0}, "actuators at one time and loops at another"),
    ],
)
def test_a_slip_in_a_rare_branch_fails_the_run_with_its_time(answer, words):
    class Slips:
        def step(self, signals, health):
            return answer() if signals.t_s >= 3 else {"heading": 0}

    error = scores_with(Slips)["error"]
    assert error.startswith("At 3 s the controller")
    assert words in error
    assert "user_controllers.py" not in error


def test_a_detector_that_exits_fails_the_run():
    class Quits:
        def update(self, signals):
            sys.exit(0)

    assert "the detector raised SystemExit" in scores_with("pid", detector=Quits)["error"]


def test_a_module_that_cannot_be_imported_shows_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(InputError, match=r'SystemExit(?s:.*)mine\.py", line 2'):
        scores_with(f"{tmp_path / 'mine.py'}:Mine")


def test_what_is_no_controller_or_detector_is_named():
    with pytest.raises(InputError, match="not an instance"):
        scores_with(Differential())
    with pytest.raises(InputError, match=r"needs a method update\("):
        scores_with("pid", detector=Differential)


def test_the_trace_leaves_out_the_working_of_what_the_class_replaced():
    class Heading:
        def step(self, signals, health):
            return {"heading": 0}

    whole, loop = (
        set(limphome.run("usv-healthy", SHORT | {"controller": each, "duration_s": 2}).trace.columns)
        for each in (Differential, Heading)
    )
    assert "heading_pid.kp" not in loop
    assert {"port.thrust_command_n", "yaw_shortfall_nm"} <= loop - whole
    assert "port.command_radps" in whole
