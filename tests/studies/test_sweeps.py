import json
import shlex
import subprocess
import sys
import time

import distributed
import numpy as np
import polars as pl
import pytest
from scipy import stats

import limphome
from limphome import InputError
from limphome.cli.settings import parse_settings
from limphome.core.intervals import wilson_interval
from limphome.studies.significance import paired_difference

QUICK = {"detector": "none", "route.waypoints_m": [[0, 0], [30, 0]], "duration_s": 60}
CURRENTS = {"weather.current_mps": (0, 3), "vehicle.hull.mass_kg": (240, 260)}
AGAINST = QUICK | {"weather.current_towards_deg": 180}
SLOW_CONTROLLER = """
import time

class Slow:
    batched = True

    def step(self, signals, health):
        time.sleep(0.0005)
        return {}
"""


@pytest.fixture(scope="module")
def reference():
    return limphome.sweep("usv-healthy", CURRENTS, 64, overrides=AGAINST, workers=1)


def test_a_sweep_finds_the_current_that_the_boat_cannot_stem(reference):
    table, summary = reference.table, reference.summary()
    assert table.filter(pl.col("weather.current_mps") < 1)["passed"].all()
    assert not table.filter(pl.col("weather.current_mps") > 2.06)["passed"].any()
    assert summary["influence"]["weather.current_mps"] > 0.5 > 0.2 > summary["influence"]["vehicle.hull.mass_kg"]
    assert (summary["runs"], table["seed"].to_list()) == (64, list(range(1, 65)))


def test_two_workers_give_the_same_rows(reference):
    assert limphome.sweep("usv-healthy", CURRENTS, 64, overrides=AGAINST, workers=2).table.equals(reference.table)


def test_a_cluster_gives_the_same_rows_with_a_users_class_though_a_worker_is_killed(reference, tmp_path):
    class DiesOnce:
        batched = True

        def step(self, signals, health):
            import os

            if signals.t_s[0] == 10 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)
            return {}

    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        mine = AGAINST | {"controller": DiesOnce}
        table = limphome.sweep("usv-healthy", CURRENTS, 64, overrides=mine, scheduler=cluster.scheduler_address).table
    assert (tmp_path / "died").exists()
    assert table.equals(reference.table)


def test_a_killed_sweep_goes_on_without_repeating_or_losing_a_run(tmp_path, limphome_command):
    (tmp_path / "slow.py").write_text(SLOW_CONTROLLER)
    options = ["sweep", "usv-healthy", "--runs=128", "--workers=1", "--out=out", "--json", "--set=controller=slow:Slow"]
    options += ["--set=detector=none", "--set=route.waypoints_m=[[0,0],[20,0]]", "--vary=weather.wind_mps=0:5"]
    with subprocess.Popen([sys.executable, "-m", "limphome", *options], cwd=tmp_path) as first:
        while not list(tmp_path.glob("out/unfinished-*/1.parquet")) and first.poll() is None:
            time.sleep(0.02)
        first.kill()
    (next(tmp_path.glob("out/unfinished-*")) / "3.parquet").write_bytes(b"PAR1 and no more")
    done = limphome_command(*options)
    assert "Going on from an earlier sweep" in done.stderr
    assert (json.loads(done.stdout)["passed_runs"], done.returncode) == (128, 0)
    assert pl.read_parquet(tmp_path / "out/results.parquet")["run"].to_list() == list(range(128))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["report.html", "results.parquet"]


def test_any_row_runs_again_alone_by_its_command(reference, limphome_command):
    row = reference.table.row(37, named=True)
    command = reference.space.scenario.command({key: row[key] for key in ("seed", *CURRENTS)})
    scores = json.loads(limphome_command(*shlex.split(command)[1:], "--json").stdout)["variants"]["aided"]
    assert [scores[name] for name in ("cross_track_rms_m", "time_s")] == [row["cross_track_rms_m"], row["time_s"]]


def test_a_run_that_diverges_gets_a_row_and_spoils_no_other():
    table = limphome.sweep("usv-healthy", {"vehicle.hull.yaw_damping_nms": [250, 1e6, 300]}, overrides=QUICK).table
    assert table["passed"].to_list() == [True, False, True]
    assert "diverged" in table["error"][1]


def test_a_grid_has_every_combination():
    vary = {"weather.wind_mps": (0, 6), "controller": ["pid", "ann-pid"]}
    table = limphome.sweep("usv-healthy", vary, 8, grid=True, overrides=QUICK).table
    assert set(table.select(*vary).rows()) == {(wind, each) for wind in (0, 2, 4, 6) for each in vary["controller"]}


@pytest.mark.parametrize(
    ("vary", "runs", "words"),
    [
        ({"weather.wind": (0, 1)}, 4, "Did you mean"),
        ({"seed": (5, 1)}, 4, "lower first"),
        ({}, 10**9, "10,000,000"),
        ({"seed": range(10**12)}, None, "1,000 choices"),
        (dict.fromkeys(["seed", "weather.wind_from_deg", "weather.waves_from_deg"], range(300)), None, "27,000,000"),
        (["seed"], 4, "takes a dict"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(vary, runs, words):
    with pytest.raises(InputError, match=words):
        limphome.sweep("usv-healthy", vary, runs)


def test_exported_runs_carry_their_labels(tmp_path):
    overrides = QUICK | {"faults.0.at_s": 9, "variants": ["unaided"], "require": None}
    limphome.sweep("usv-port-propeller", {"faults.0.target": ["port", "bow"]}, overrides=overrides, export=tmp_path)
    recordings = limphome.read_all([tmp_path])
    assert [(each.faults[0].target, each.faults[0].onset_s) for each in recordings] == [("port", 9), ("bow", 9)]
    assert recordings[0].channel("port.vibration_mps2").rate_hz == pytest.approx(1000)


def test_search_finds_the_edge_and_writes_a_scenario_that_fails(tmp_path, reference):
    found = limphome.search("usv-healthy", {"weather.current_mps": (0, 3)}, 160, overrides=AGAINST, out=tmp_path)
    mildest = found.values["weather.current_mps"]
    assert not limphome.run(tmp_path / "worst.toml").passed
    assert limphome.run(tmp_path / "worst.toml", {"weather.current_mps": mildest - 0.05}).passed
    mild = {"weather.current_mps": (0, 0.5)}
    assert limphome.search("usv-healthy", mild, 32, overrides=AGAINST, out=tmp_path).worst is None
    assert [path.parent.name for path in tmp_path.rglob("worst.toml")] == ["1"]


def test_compare_pairs_runs_by_seed(tmp_path):
    for name, speed in (("slow", 0.8), ("fast", 1.2)):
        limphome.sweep("usv-healthy", {}, 12, overrides=QUICK | {"route.speed_mps": speed}, out=tmp_path / name)
    time_s = limphome.compare(tmp_path / "slow", tmp_path / "fast")["variants"]["aided"]["time_s"]
    assert time_s["pairs"] == 12
    assert time_s["difference"] == pytest.approx(28 / 1.2 - 28 / 0.8, rel=0.15)
    same = limphome.compare("pid", "pid", scenario="usv-healthy", runs=4, overrides=QUICK)["variants"]["aided"]
    assert same["cross_track_rms_m"]["interval"] == [0, 0]


def test_intervals_match_published_values():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe 1998, Table II
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    assert paired_difference(first, second)["interval"] == pytest.approx(
        stats.ttest_rel(second, first).confidence_interval()
    )


class Raises:
    def step(self, signals, health):
        raise KeyError("gain")


def test_an_error_in_the_users_code_is_shown_by_sweep_search_and_compare(caplog):
    mine, winds = QUICK | {"controller": Raises}, {"weather.wind_mps": (0, 5)}
    assert "KeyError: 'gain'" in limphome.sweep("usv-healthy", winds, 2, overrides=mine).summary()["first_error"]
    assert "KeyError: 'gain'" in limphome.search("usv-healthy", winds, 16, overrides=mine).unmet
    limphome.compare("pid", Raises, scenario="usv-healthy", runs=2, overrides=QUICK)
    assert "2 of 2 runs ended in an error" in caplog.text


def test_choices_of_tables_classes_and_paths_are_stored_as_set_takes_them(tmp_path):
    boat = limphome.new(tmp_path / "boat.toml", "otter")
    vary = {"weather": [{"wind_mps": 2}], "controller": [Raises], "vehicle": [boat]}
    row = limphome.sweep("usv-healthy", vary, overrides=QUICK).table.row(0, named=True)
    assert parse_settings([f"{key}={row[key]}" for key in vary]) == {
        "weather": {"wind_mps": 2},
        "controller": f"{__name__}:Raises",
        "vehicle": str(boat),
    }


def test_compare_pairs_only_like_with_like(tmp_path):
    limphome.run("usv-healthy", QUICK | {"variants": ["healthy", "aided"]}).save(tmp_path / "run")
    limphome.sweep("usv-healthy", {"weather.wind_mps": [9]}, overrides=QUICK, out=tmp_path / "sweep")
    with pytest.raises(InputError, match=r"only one of them varies weather\.wind_mps"):
        limphome.compare(tmp_path / "run", tmp_path / "sweep")
    variants = limphome.compare(tmp_path / "run", tmp_path / "run")["variants"]
    assert [variants[name]["passed"]["pairs"] for name in ("healthy", "aided")] == [0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [("results.parquet", b"PAR1"), ("scores.json", b"[]"), ("scores.json", b'{"settings": 1}'), ("scores.json", b"{")],
)
def test_a_damaged_result_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        limphome.compare(tmp_path, tmp_path)


def test_a_search_takes_a_run_whose_fault_never_came_for_neither_a_failure_nor_a_pass():
    late = QUICK | {"faults": [{"target": "bow", "kind": "dead", "at_s": 50}], "require": None}
    found = limphome.search("usv-healthy", {"faults.0.at_s": (5, 55)}, 16, overrides=late)
    assert found.worst is None
    assert 0 < found.untested_runs < 16
    with pytest.raises(InputError, match=r"None of the 16 runs tested anything.*fault_never_came"):
        limphome.search("usv-healthy", {"faults.0.at_s": (45, 55)}, 16, overrides=late)


def test_a_sweep_over_targets_and_kinds_leaves_out_the_pairs_that_do_not_fit():
    vary = {"faults.0.target": ["bow", "gps", "compass"], "faults.0.kind": ["dead", "cut"]}
    early = QUICK | {"faults.0.at_s": 5, "require": None}
    fitting = {("bow", "dead"), ("gps", "cut"), ("compass", "cut")}
    swept = limphome.sweep("usv-bow-dead", vary, overrides=early)
    assert (set(swept.table.select(*vary).rows()), len(swept.table)) == (fitting, 3)
    assert "gps dead: faults.0: the gps 'gps' cannot have a 'dead' fault" in swept.summary()["left_out"]
    sampled = limphome.sweep("usv-bow-dead", vary | {"weather.wind_mps": (0, 3)}, 8, overrides=early).table
    assert (set(sampled.select(*vary).rows()), sampled["error"].count()) == (fitting, 0)
    for mistaken in ({"faults.0.target": ["bow", "bwo"]}, {"faults.0.target": ["gps", "compass"]}):
        with pytest.raises(InputError, match=r"no part 'bwo'|cannot have a 'dead'"):
            limphome.sweep("usv-bow-dead", mistaken)


class BlamesEveryThruster:
    def update(self, signals):
        return dict.fromkeys(("port", "starboard", "bow"), "stuck") if signals.t_s > 5 else None


def test_a_sweep_says_where_unaided_beat_aided(tmp_path, reference):
    swept = limphome.sweep("usv-healthy", {}, 2, overrides=QUICK | {"detector": BlamesEveryThruster}, out=tmp_path)
    assert (swept.summary()["harmed_runs"], reference.summary()["harmed_runs"]) == (2, 0)
    assert swept.table["variant"].to_list() == ["aided"] * 2
    assert "unaided, it finished the route" in (tmp_path / "report.html").read_text(encoding="utf-8")
