import csv
import json
import math
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome import InputError
from limphome.cli.settings import parse_settings
from limphome.dynamics.faults import Fault
from limphome.scenarios.catalogue import VEHICLES
from limphome.studies.fmea.effects import NO_EFFECT, sizes_held
from limphome.studies.fmea.files import read_table
from limphome.studies.fmea.gate import Tally, compare_tables
from limphome.studies.fmea.modes import Mode, modes_of

BOAT = {"route.waypoints_m": [[0, 0], [25, 0], [25, 15]], "duration_s": 90, "require": None}
OTTER = BOAT | {"vehicle": "otter", "detector": "none", "variants": ["unaided"]}
HEADER = "target,kind,runs,survived_runs,completed_runs\n"
STORED = Path(__file__).parents[1] / "stored" / "2" / "fmea"


def by_failure(analysis):
    return {(row["target"], row["kind"]): row for row in analysis.rows}


def run_command(command):
    _, _, scenario, *words = shlex.split(command)
    return limphome.run(scenario, parse_settings(words[1::2]))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmea")
    return limphome.fmea("plane-rudder-stuck", 5, parts=["elevator", "engine"], workers=1, out=folder), folder


@pytest.mark.parametrize("name", VEHICLES)
def test_every_size_of_every_listed_fault_is_one_that_the_vehicle_can_have(name):
    vehicle, listed = limphome.load_vehicle(name), limphome.list_built_in()["vehicles"][name]["parts"]
    modes = list(modes_of(vehicle))
    assert [(each.target, each.kind) for each in modes] == [(part, kind) for part in listed for kind in listed[part]]
    for mode in modes:
        for count in (1, 2, 7, 20):
            assert len(mode.sizes(count)) == count
            for size in mode.sizes(count):
                Fault(**mode.fault(size, 1.0)).check_against(vehicle)


def test_sizes_go_both_ways_in_the_units_that_are_typed():
    modes = {each.name: each for each in modes_of(limphome.load_vehicle("ultrastick"))}
    assert modes["gps bias"].sizes(4) == [10, 5, -10, -5]
    assert (modes["gyro bias"].in_words(-20, 20), modes["engine stuck"].sizes(3)) == ("-20 to 20°/s", [100, 50, 0])
    assert modes["rudder lost_effectiveness"].sizes(4) == [1, 0.75, 0.5, 0.25]


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.sampled_from(["stuck", "offset"]))
def test_no_run_was_lost_among_the_sizes_that_are_said_to_be_held(held, kind):
    mode = Mode("part", kind, "angle_deg", -20.0, 20.0, "°")
    sizes = mode.sizes(len(held))
    if found := sizes_held([mode], [(each,) for each in sizes], held):
        ends = [found["least"], found["largest"]] + [0] * (kind == "offset")
        assert all(is_held for size, is_held in zip(sizes, held, strict=True) if min(ends) <= size <= max(ends))
    else:
        assert not (any(held) if kind == "stuck" else held[sizes.index(min(sizes, key=abs))])


def test_an_aircraft_is_lost_with_its_elevator_hard_down_and_lands_with_a_dead_engine(plane):
    rows, findings = by_failure(plane[0]), plane[0].summary()["findings"]
    assert max(rows["elevator", "hard_over"]["survived"].values()) <= 2 / 5
    assert rows["elevator", "hard_over"]["survived_sizes"]["aided"] is None
    assert rows["engine", "dead"]["completed"]["aided"] == 0
    assert "forced landing" in rows["engine", "dead"]["effect"]["aided"]
    assert rows["engine", "dead"]["completed_interval"]["aided"] == pytest.approx(
        [0, 0.4345], abs=1e-4
    )  # Wilson, 0 of 5
    assert ["elevator", "hard_over"] in findings["single_points"]
    assert ["engine", "reversed"] in findings["saved_by_detection"]
    assert (plane[0].no_failure["effect"]["aided"], plane[0].passed) == (NO_EFFECT, False)


def test_the_angles_at_which_a_stuck_rudder_is_held_are_those_that_trim():
    def trims(angle_deg):
        try:
            return bool(limphome.trim("ultrastick", stuck={"rudder": math.radians(angle_deg)}))
        except limphome.NoTrimError:
            return False

    analysis = limphome.fmea("plane-healthy", 11, parts=["rudder"], overrides={"variants": ["oracle"]}, workers=1)
    held = by_failure(analysis)["rudder", "stuck"]["completed_sizes"]["oracle"]
    assert list(filter(trims, range(-25, 26, 5))) == list(range(int(held["least"]), int(held["largest"]) + 1, 5))


def test_the_worst_run_repeats_alone(plane):
    row = by_failure(plane[0])["engine", "lost_effectiveness"]
    result = run_command(row["worst_run"])
    (run,) = [
        run
        for run, case in enumerate(plane[0].cases)
        if case.failure == (row["target"], row["kind"]) and case.condition == result.scenario.seed - 1
    ]
    for kept in plane[0].table.filter(run=run).iter_rows(named=True):
        scores = result.scores[kept["variant"]]
        assert [scores[key] for key in ("ending", "cross_track_rms_m")] == [kept["ending"], kept["cross_track_rms_m"]]
    assert not result.scores["aided"]["completed"]


def test_the_spreadsheet_and_the_json_hold_the_same_table(plane):
    analysis, folder = plane
    lines = list(csv.DictReader((folder / "fmea.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [float(line["survived_unaided"]) for line in lines] == [row["survived"]["unaided"] for row in analysis.rows]
    assert read_table(folder / "fmea.csv")[1] == read_table(folder / "fmea.json")[1]
    assert limphome.compare(folder, folder / "fmea.csv")["passed"]


def test_a_pinned_table_fails_a_design_that_no_longer_finishes(tmp_path, limphome_command):
    quick = {"runs": 2, "parts": ["bow"], "workers": 1}
    assert limphome.fmea("usv-healthy", overrides=BOAT, out=tmp_path / "pinned", **quick).passed
    assert limphome.fmea("usv-healthy", overrides=BOAT, baseline=tmp_path / "pinned", **quick).passed
    options = ["--runs=2", "--part=bow", "--baseline=pinned/fmea.csv", "--set=duration_s=20", "--set=detector=none"]
    done = limphome_command("fmea", "usv-healthy", *options, "--json", "--out=hurried")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["rows"][0]["completed"]["aided"]) == (1, 0)
    assert {"target": "bow", "kind": "dead", "reason": "finished in 0 of 2 runs, against 2 of 2"} in summary["gate"][
        "failures"
    ]
    done = limphome_command("compare", "pinned", "hurried")
    assert (done.returncode, "FAIL  bow, dead: finished in 0 of 2" in done.stdout) == (1, True)
    assert limphome.compare(tmp_path / "hurried", tmp_path / "pinned")["passed"]
    with pytest.raises(InputError, match="would replace its own baseline"):
        limphome.fmea("usv-healthy", baseline=tmp_path / "pinned/fmea.csv", out=tmp_path / "pinned")


@pytest.mark.parametrize(
    ("before", "after", "passes"), [(20, 19, False), (12, 10, True), (12, 2, False), (3, 20, True)]
)
def test_a_failure_that_was_only_sometimes_survived_must_get_clearly_worse(before, after, passes):
    tables = [(str(count), {("rudder", "stuck"): Tally(20, count, 0)}) for count in (before, after)]
    assert compare_tables(*tables)["passed"] == passes


def test_pairs_take_in_every_combination_of_kinds_on_any_workers():
    analysis, on_two = (
        limphome.fmea("usv-healthy", 2, pairs=True, parts=["port", "starboard"], overrides=OTTER, workers=workers)
        for workers in (1, 2)
    )
    kinds = limphome.list_built_in()["vehicles"]["otter"]["parts"]["port"]
    tested = {tuple(mode.kind for mode in case.modes) for case in analysis.cases if len(case.modes) == 2}
    assert tested == {(first, second) for first in kinds for second in kinds}
    assert by_failure(analysis)["port + starboard", "any"]["completed"]["unaided"] < 1
    assert analysis.rows == on_two.rows


class Raises:
    def step(self, signals, health):
        raise KeyError("gain")


def test_an_error_in_the_users_controller_is_no_survival():
    analysis = limphome.fmea(
        "usv-healthy", 1, parts=["gps"], overrides=OTTER | {"require": {"completed": True}, "controller": Raises}
    )
    assert {row["survived"]["unaided"] for row in analysis.rows} == {0}
    assert (analysis.passed, "KeyError: 'gain'" in analysis.summary()["first_error"]) == (False, True)
    assert len(analysis.gate["failures"]) == len(analysis.rows) + 1  # each once, with the healthy row


def test_a_run_that_finishes_before_its_fault_counts_for_nothing():
    swept_along = {"route.waypoints_m": [[0, 0], [60, 0]], "route.speed_mps": 0.05, "duration_s": 2000}
    swept_along |= {
        "weather": {},
        "weather.current_mps": 3,
        "weather.current_towards_deg": 0,
        "route.arrival_radius_m": 10,
    }
    analysis = limphome.fmea("usv-healthy", 1, parts=["gps"], overrides=OTTER | swept_along)
    assert [(row["runs"], row["untested_runs"], row["survived"]["unaided"]) for row in analysis.rows] == [
        (0, 1, None)
    ] * 5
    assert not analysis.passed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runs": 0}, "from 1 to 1,000"),
        ({"parts": ["prot"]}, "Did you mean 'port'"),
        ({"parts": ["port"], "pairs": True}, "at least two parts"),
        ({"vary": {"faults.0.at_s": (1, 2)}}, "cannot vary"),
        ({"overrides": {"variants": ["healthy"]}}, "cannot be 'healthy'"),
        ({"baseline": "nowhere"}, "no FMEA table"),
        ({"baseline": STORED, "parts": ["gps"]}, "none of the failures"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(options, words):
    with pytest.raises(InputError, match=words):
        limphome.fmea("usv-healthy", **options)


def test_a_table_that_a_spreadsheet_saved_again_is_read(tmp_path):
    saved = (
        "Review\r\nKind;target;owner;runs;survived_runs;completed_runs\r\ndead;bow;Zoë;20,0;20;3\r\n;Total;;20;20;3\r\n"
    )
    (tmp_path / "pinned.csv").write_bytes(saved.encode("utf-8-sig"))
    assert read_table(tmp_path / "pinned.csv")[1] == {("bow", "dead"): (20, 20, 3)}


@pytest.mark.parametrize(
    "content",
    [
        "",
        HEADER,
        HEADER + "bow,dead,20",
        HEADER + "bow,dead,2,3,1",
        HEADER + "bow,dead,2,n/a,1",
        HEADER + "a,b,1,1,1\n" * 2,
        "a,b\n1,2",
        "{}",
    ],
)
def test_a_damaged_table_is_named(tmp_path, content):
    (tmp_path / "pinned.csv").write_text(content)
    with pytest.raises(InputError, match=r"pinned\.csv is damaged"):
        read_table(tmp_path / "pinned.csv")


@pytest.mark.parametrize("name", ["fmea.csv", "fmea.json"])
def test_a_stored_table_opens(name):
    assert read_table(STORED / name)[1]["bow", "dead"] == (2, 2, 2)
